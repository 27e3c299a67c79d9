"""peak memory of `scrapy robots check - --json`, on URLs of 20 origins"""

import os
import subprocess
import tempfile
import time

from tests.support.process import SCRAPY
from tests.support.site import rules

from .common import serving, show


def run(_options):
    with serving() as serve:
        sites = [serve(rules("Disallow: /p1")) for _ in range(20)]
        for count in (20_000, 200_000):
            with tempfile.TemporaryFile("w+") as urls:
                urls.writelines(sites[n % 20].url(f"/p{n}\n") for n in range(count))
                urls.seek(0)
                command = [SCRAPY, "robots", "check", "-", "--json", "-s", "HTTPPROXY_ENABLED=0"]
                started = time.monotonic()
                process = subprocess.Popen(command, stdin=urls, stdout=subprocess.PIPE)
                assert sum(1 for _ in process.stdout) == count
                megabytes = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
            show(f"{count} URLs, in {time.monotonic() - started:.0f} s", [megabytes], " MB")
