"""Commands, run as a user would run them."""

import os
import subprocess
import sys
from pathlib import Path

SCRAPY = Path(sys.executable).with_name("scrapy")


def environment(**environ):
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return inherited | {"PYTHONIOENCODING": "utf-8"} | environ


def run(*command, cwd, stdin=None, **environ):
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        input=stdin,
        env=environment(**environ),
        capture_output=True,
        encoding="utf-8",
        timeout=100,
        check=False,
    )
