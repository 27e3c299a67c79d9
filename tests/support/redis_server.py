"""A redis-server of the test's own."""

import os
import shutil
import socket
import subprocess

import pytest
import redis

from .crawl import wait_until

PASSWORD = "s3cret"


class RedisServer:
    def __init__(self, folder, **options):
        if not shutil.which("redis-server"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not installed")
        with socket.create_server(("127.0.0.200", 0)) as free:
            self.host, self.port = free.getsockname()
        self.folder, self.options = folder, options
        self.url = f"redis://:{PASSWORD}@{self.host}:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.scheduler = {
            "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
            "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
            "SCHEDULER_PERSIST": True,
            "REDIS_URL": self.url,
        }
        self.start()

    def start(self):
        options = {"bind": self.host, "port": self.port, "requirepass": PASSWORD, "save": ""}
        options |= {"dir": self.folder, "unixsocket": "redis.sock", **self.options}
        arguments = [str(each) for name, value in options.items() for each in (f"--{name}", value)]
        self.process = subprocess.Popen(["redis-server", *arguments], stdout=subprocess.DEVNULL)
        wait_until(self._is_listening)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0
