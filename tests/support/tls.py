"""A self-signed certificate, HTTP/2 for the loopback sites, and Scrapy's four handlers."""

import datetime
import ssl
import tempfile
import time
from contextlib import suppress
from email.message import Message
from functools import cache
from importlib.util import find_spec

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HANDLERS = {
    name: f"scrapy.core.downloader.handlers.{module}.{kind}DownloadHandler"
    for name, module, kind in [
        ("http11", "http11", "HTTP11"),
        ("http2", "http2", "H2"),
        ("httpx", "_httpx", "Httpx"),
        ("aiohttp", "_aiohttp", "Aiohttp"),
    ]
    if find_spec(f"scrapy.core.downloader.handlers.{module}")
}


@cache
def server_context(protocol):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=loopback"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols([protocol])
    with tempfile.NamedTemporaryFile() as file:
        file.write(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        file.write(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        file.flush()
        context.load_cert_chain(file.name)
    return context


class Http2:
    """One connection. A reply that is delayed is never sent, and one without a status is a
    reset stream, or with `error` a GOAWAY."""

    def __init__(self, connection, site, make_hit):
        self.socket, self.site, self.make_hit = connection, site, make_hit
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(False, "utf-8"))
        self.bodies = {}  # by stream: what is left of the chunk, and the further chunks

    def serve(self):
        self.h2.initiate_connection()
        with suppress(h2.exceptions.ProtocolError):
            while True:
                has_sent = [self._send_some(stream) for stream in list(self.bodies)]
                self.socket.settimeout(None)
                self.socket.sendall(self.h2.data_to_send())
                self.socket.settimeout(0.0001 if any(has_sent) else None)
                with suppress(TimeoutError):
                    if not (data := self.socket.recv(65536)):
                        return
                    for event in self.h2.receive_data(data):
                        self._handle(event)

    def _handle(self, event):
        if isinstance(event, h2.events.StreamReset):
            self.bodies.pop(event.stream_id, None)
        if not isinstance(event, h2.events.RequestReceived):
            return
        headers = Message()
        for name, value in event.headers:
            headers[name] = value
        reply = self.site.reply(self.make_hit(headers[":path"], time.time(), headers, "GET"))
        if reply.error:
            self.h2.close_connection(2)
        elif not reply.status:
            self.h2.reset_stream(event.stream_id, 2)
        elif not reply.delay:
            fields = {":status": reply.status, "content-type": "text/html"} | reply.headers
            fields.pop("Connection", None)
            self.h2.send_headers(event.stream_id, [(k, str(v)) for k, v in fields.items()])
            self.bodies[event.stream_id] = b"", iter(reply.chunks())

    def _send_some(self, stream):
        chunk, further = self.bodies.pop(stream)
        if not chunk and (chunk := next(further, None)) is None:
            self.h2.end_stream(stream)
            return True
        size = min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)
        if size:
            self.h2.send_data(stream, chunk[:size])
        self.bodies[stream] = chunk[size:], further
        return bool(size)
