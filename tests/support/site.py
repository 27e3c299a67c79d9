"""A loopback site that records what it is asked."""

import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from .tls import Http2, server_context

ROBOTS = "/robots.txt"
_SO_TIMESTAMPNS = 35
_taking = threading.Lock()


@dataclass
class Reply:
    body: object = b""  # text, bytes, or a function that gives chunks
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    error: object = None  # what a virtual site raises instead

    def chunks(self):
        if callable(self.body):
            return self.body()
        return [self.body.encode() if isinstance(self.body, str) else self.body]


HANG = Reply(delay=10_000)
RESET = Reply(status=0)


def redirect(location, status=302):
    return Reply(status=status, headers={"Location": location})


def page(*links, head="", body=""):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<html><head>{head}</head><body>{body}{anchors}</body></html>"


def chain(length):
    """Routes from /0 on, each of which links to the next."""
    return {f"/{n}": page(f"/{n + 1}") for n in range(length - 1)}


def tag(content, name="robots"):
    return f'<meta name="{name}" content="{content}">'


def rules(*lines, agent="*"):
    return "\n".join([f"User-agent: {agent}", *lines, ""])


@dataclass
class Hit:
    path: str
    time: float
    headers: object
    method: str
    proxy: str = None
    body: bytes = b""
    stream: object = None  # what the client sends after an upgrade


class Recorder:
    """A route is a Reply, a body, a function of the Hit, or a list of those to give in turn."""

    def __init__(self, routes, default):
        self.routes = dict(routes or {})
        self.default = default or page()
        self.hits = []
        self.in_flight = self.most_in_flight = 0

    def url(self, path="/"):
        return self.origin + path

    def urls(self, count, prefix="/p"):
        return [self.url(f"{prefix}{number}") for number in range(count)]

    @property
    def page_hits(self):
        return [hit for hit in self.hits if not hit.path.endswith(ROBOTS)]

    @property
    def robots_hits(self):
        return [hit for hit in self.hits if hit.path.endswith(ROBOTS)]

    @property
    def pages(self):
        return sorted(hit.path for hit in self.page_hits)

    @property
    def gaps(self):
        return gaps(self.page_hits)

    def reply(self, hit):
        self.hits.append(hit)
        route = self.routes.get(hit.path, Reply(status=404) if hit.path == ROBOTS else self.default)
        while isinstance(route, list) or callable(route):
            route = route(hit) if callable(route) else _next_of(route)
        return route if isinstance(route, Reply) else Reply(route)


def _next_of(replies):
    with _taking:
        return replies.pop(0) if len(replies) > 1 else replies[0]


class Site(Recorder):
    def __init__(self, host, routes=None, default=None, port=0, tls=None):
        """`tls` is the protocol to offer: "http/1.1" or "h2"."""
        super().__init__(routes, default)
        self.tls, self.handshakes_to_reset = tls, 0
        self.lock = threading.Lock()
        self.closed = threading.Event()
        self.delays_are_over = threading.Event()
        self.answer_now = self.delays_are_over.set
        self.server = _Server((host, port), _Handler)
        self.server.site = self
        self.host, self.port = self.server.server_address
        self.origin = f"http{'s' * bool(tls)}://{self.host}:{self.port}"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        if not self.closed.is_set():
            self.closed.set()
            self.answer_now()
            with suppress(OSError):
                self.server.socket.shutdown(socket.SHUT_RDWR)  # wakes accept()
            self.server.socket.close()

    def _serve(self):
        with suppress(OSError):
            while True:
                self.server.process_request(*self.server.socket.accept())


def gaps(hits):
    return [later - earlier for earlier, later in pairwise(sorted(hit.time for hit in hits))]


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":
            self.socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self.socket.bind(self.server_address)  # without the base class's DNS lookup
        self.server_address = self.socket.getsockname()

    def finish_request(self, connection, address):
        site = self.site
        if site.handshakes_to_reset:
            site.handshakes_to_reset -= 1
            connection.recv(1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()
        elif not site.tls:
            super().finish_request(connection, address)
        else:
            with server_context(site.tls).wrap_socket(connection, server_side=True) as secure:
                if site.tls == "h2":
                    Http2(secure, site, Hit).serve()
                else:
                    super().finish_request(secure, address)

    def handle_error(self, *_):
        if not isinstance(sys.exc_info()[1], OSError):
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        # The kernel's time of arrival: on a busy machine this thread may wake late.
        is_plain = not self.server.site.tls
        extras = self.connection.recvmsg(1, 64, socket.MSG_PEEK)[1] if is_plain else None
        if not is_plain:
            self.rfile.peek()
        seconds, nanoseconds = struct.unpack("ll", extras[0][2]) if extras else (time.time(), 0)
        self.arrival = seconds + nanoseconds / 1e9
        super().handle_one_request()

    def do_GET(self):
        site = self.server.site
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(self.path, self.arrival, self.headers, self.command, body=body, stream=self.rfile)
        reply = site.reply(hit)
        with site.lock:
            site.in_flight += 1
            site.most_in_flight = max(site.most_in_flight, site.in_flight)
        site.delays_are_over.wait(reply.delay)
        with site.lock:
            site.in_flight -= 1
        if site.closed.is_set() or not reply.status:
            self.close_connection = True
        else:
            self._send(reply)

    do_POST = do_CONNECT = do_GET

    def _send(self, reply):
        headers = {"Content-Type": "text/plain" if ROBOTS in self.path else "text/html"}
        chunks = reply.chunks()
        if callable(reply.body):
            headers["Connection"], self.close_connection = "close", True
        else:
            headers["Content-Length"] = len(chunks[0])
        self.send_response(reply.status)
        for name, values in (headers | reply.headers).items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass
