"""A real nginx with `limit_req`, which answers a bare 503."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from .crawl import wait_until

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    limit_req_zone $binary_remote_addr zone=all:1m rate={rate};
    server {{
        listen 127.0.0.1:{port};
        location = /robots.txt {{ return 404; }}
        location / {{ limit_req zone=all; root .; try_files /page.html =404; }}
    }}
}}
"""


@contextmanager
def limited_nginx(folder, rate):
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
