"""Debian's DokuWiki under PHP's own server, with its pages in a folder of the test's."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from .crawl import wait_until

CODE = Path("/usr/share/dokuwiki")
_FOLDERS = "pages attic media media_attic meta media_meta cache index locks tmp log"
_SETTINGS = """<?php
$conf['savedir'] = '{data}';
$conf['updatecheck'] = 0;
$conf['dnslookups'] = 0;
$conf['useacl'] = 0;
$conf['recent_days'] = 100;
$conf['rss_linkto'] = 'current';
"""


@contextmanager
def dokuwiki(folder, pages):
    """`pages` gives the text of each, and how many days ago it was edited."""
    if not (shutil.which("php") and CODE.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("dokuwiki is not installed")
    for name in _FOLDERS.split():
        (folder / "data" / name).mkdir(parents=True)
    with (folder / "data/meta/_dokuwiki.changes").open("w") as changes:
        for name, (text, days) in pages.items():
            edited = int(time.time()) - days * 86_400
            (file := folder / f"data/pages/{name}.txt").write_text(text)
            os.utime(file, (edited, edited))
            changes.write(f"{edited}\t127.0.0.1\tC\t{name}\t\t\t\t1\n")
    (folder / "local.php").write_text(_SETTINGS.format(data=folder / "data"))
    (folder / "first.php").write_text(f"<?php define('DOKU_CONF', '{folder}/');")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = ["php", "-d", f"auto_prepend_file={folder}/first.php", "-t", CODE]
    server = subprocess.Popen([*command, "-S", "{}:{}".format(*address)], stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: _is_listening(address))
        yield "http://{}:{}".format(*address)
    finally:
        server.kill()
        server.wait()


def _is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
