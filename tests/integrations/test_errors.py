"""A plug-in's errors on robots.txt mean what Scrapy's own do: an outage, or a dead host."""

import base64
import json
import socket
import struct
import threading
from contextlib import suppress

import pytest
from tenacity import AsyncRetrying, stop_after_attempt
from w3lib.http import basic_auth_header

from tests.support.site import RESET, Reply, rules

RULES = rules("Disallow: /no")
CURL = "scrapy_impersonate.ImpersonateDownloadHandler"
IMPERSONATE = {"DOWNLOAD_HANDLERS": {"http": CURL, "https": CURL}}
BY_CURL = {"impersonate": "chrome", "impersonate_args": {"verify": False}}
SHORT = Reply(RULES, headers={"Content-Length": 99, "Connection": "close"})
NO_RETRIES = AsyncRetrying(stop=stop_after_attempt(1), reraise=True)
JSON = {"Content-Type": "application/json"}


def waited_out(result):
    return len(result.logged("INFO", "tried again"))


def test_curls_outages_are_waited_out(crawl, serve):
    bad_gzip = Reply(RULES, headers={"Content-Encoding": "gzip"})
    sites = [serve([fault, RULES]) for fault in (RESET, SHORT, bad_gzip)]
    sites.append(serve([RESET, RULES], tls="h2"))
    sites.append(serve(RULES, tls="http/1.1"))
    sites[-1].handshakes_to_reset = 1
    result = crawl(*({"url": site.url("/no"), "meta": BY_CURL} for site in sites), **IMPERSONATE)
    assert (result.failed, waited_out(result)) == ([("/no", "RobotsForbidden")] * 5, 5)


def test_a_dead_host_gives_curls_own_error(crawl, serve):
    closed, plain = serve(), serve()
    closed.close()
    urls = closed.url("/closed"), plain.url("/tls").replace("http", "https")
    result = crawl(*({"url": url, "meta": BY_CURL} for url in urls), **IMPERSONATE)
    assert result.failed == [("/closed", "ConnectionError"), ("/tls", "SSLError")]
    assert not waited_out(result)


@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (407, False)])
def test_a_proxys_answer_to_curl(crawl, serve, status, is_outage):
    meta = BY_CURL | {"proxy": serve(default=Reply(status=status)).origin}
    start = {"url": "https://127.0.0.9:1/", "meta": meta}
    result = crawl(start, ROBOTS_UNREACHABLE_WAIT=1.5, **IMPERSONATE)
    assert (result.failed, waited_out(result)) == ([("/", "RobotsUnreachable")], is_outage)


def problem(status, kind):
    return Reply(json.dumps({"status": status, "type": kind}), status, JSON)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (problem(421, "/website/connection-error"), "RobotsForbidden"),
        (problem(520, "/download/temporary-error"), "RobotsForbidden"),
        (RESET, "RobotsForbidden"),
        (problem(421, "/website/domain-unreachable"), "RequestError"),
        (problem(400, "/request/invalid"), "RobotsUnreachable"),
    ],
    ids=["421", "520", "reset", "no such domain", "400"],
)
def test_zyte_apis_errors(crawl, serve, fault, error):
    site = serve()
    answer = {"url": site.url("/robots.txt"), "statusCode": 200}
    answer["httpResponseBody"] = base64.b64encode(RULES.encode()).decode()
    is_outage = error == "RobotsForbidden"
    replies = [fault, Reply(json.dumps(answer), headers=JSON)] if is_outage else fault
    settings = {
        "ADDONS": {"scrapy_zyte_api.Addon": 500},
        "ZYTE_API_KEY": "mock",
        "ZYTE_API_URL": serve(default=replies).url(),
        "ZYTE_API_RETRY_POLICY": f"{__name__}.NO_RETRIES",
    }
    result = crawl(site.url("/no"), **settings)
    assert (result.failed, waited_out(result)) == ([("/no", error)], is_outage)


GREETING, CONNECTED = b"\5\0", b"\5\0\0\1" + bytes(6)
SOCKS_REPLIES = {
    "rules": [GREETING, CONNECTED, b"HTTP/1.0 200 OK\r\n\r\n" + RULES.encode()],
    "empty reply": [GREETING, CONNECTED, b""],
    "reset": [GREETING, CONNECTED, None],
    "short body": [GREETING, CONNECTED, b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n#"],
    "refused": [GREETING, b"\5\5\0\1" + bytes(6)],
}


def act_as_socks_proxy(listener, names):
    for name in names:
        with suppress(OSError), listener.accept()[0] as client:
            for reply in SOCKS_REPLIES[name]:
                client.recv(9999)
                if reply is None:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                else:
                    client.sendall(reply)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["empty reply", "reset", "short body", "refused"])
def test_playwrights_errors_behind_a_socks_proxy(crawl, fault):
    """No browser starts: the page is never asked for."""
    is_outage = fault != "refused"
    login = basic_auth_header("user", "s3cret").decode()
    handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
    with socket.create_server(("127.0.0.9", 0)) as listener:
        names = [fault, "rules"] if is_outage else [fault] * 9
        threading.Thread(target=act_as_socks_proxy, args=[listener, names], daemon=True).start()
        proxy = {"server": f"socks5://127.0.0.9:{listener.getsockname()[1]}"}
        meta = {"playwright": True, "playwright_context_kwargs": {"proxy": proxy}}
        start = {"url": "http://127.0.0.9:1/no", "meta": meta, "headers": {"Authorization": login}}
        result = crawl(start, DOWNLOAD_HANDLERS={"http": handler})
    error = "RobotsForbidden" if is_outage else "Error"
    assert (result.failed, waited_out(result)) == ([("/no", error)], is_outage)
    assert "Call log" not in result.log + result.errors[0].text
    assert login not in result.log + result.errors[0].text
