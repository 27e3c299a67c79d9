"""A real nginx with `limit_req`, which answers a bare 503."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from .crawl import wait_until

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format hits '$msec $status $request_uri';
    access_log access.log hits;
    {temporary}
    limit_req_zone $binary_remote_addr zone=all:1m rate={rate};
    server {{
        listen 127.0.0.1:{port};
        location = /robots.txt {{ root .; }}
        location / {{ limit_req zone=all; root .; try_files /page.html =404; }}
    }}
}}
"""


@contextmanager
def limited_nginx(folder, rate):
    """It serves `folder`/robots.txt if that exists, and the same page for any other path."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        assert not os.environ.get("CI"), "nginx is missing"
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(_CONFIG.format(port=port, rate=rate, temporary=temporary))
    (folder / "page.html").write_text("<html></html>")
    server = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"])
    try:
        wait_until(lambda: (folder / "nginx.pid").exists())  # it listens by then
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


class Logged(NamedTuple):
    time: float
    status: int
    path: str


def access_log(folder):
    lines = map(str.split, (folder / "access.log").read_text().splitlines())
    return [Logged(float(time), int(status), path) for time, status, path in lines]
