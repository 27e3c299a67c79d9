"""`scrapy robots spiders`, and what other commands import of the package."""

import json
import sys

import pytest

from tests.support.process import SCRAPY, run

OURS = {"scrapy_robots_ru.RobotsTxtMiddleware": 100}
WAYS = {"DOWNLOADER_MIDDLEWARES": OURS, "ADDONS": {"scrapy_robots_ru.Addon": 100}}


def project(folder, settings, **spiders):
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    code = ["import scrapy, scrapy_robots_ru", "SPIDER_MODULES = ['project']"]
    code += [f"{name} = {value}" for name, value in settings.items()]
    for name, own in spiders.items():
        code.append(f"class {name}(scrapy.Spider):\n name = {name!r}\n custom_settings = {own}")
    (folder / "project.py").write_text("\n".join(code))


@pytest.mark.parametrize("way", WAYS)
def test_each_spider_and_why(tmp_path, way):
    spiders = {"plain": {}, "off": {"ROBOTS_ENABLED": False}, "again": {way: WAYS[way]}}
    project(tmp_path, {way: WAYS[way]}, **spiders)
    done = run(SCRAPY, "robots", "spiders", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "off     no        ROBOTS_ENABLED is False\nplain   yes" in done.stdout
    spiders |= {"dry": {"ROBOTS_DRY_RUN": True}, "lost": {way: {}}}
    spiders["none"] = {"DOWNLOADER_MIDDLEWARES": dict.fromkeys(OURS)}
    project(tmp_path, {way: WAYS[way]}, **spiders)
    done = run(SCRAPY, "robots", "spiders", "--json", cwd=tmp_path)
    assert [tuple(json.loads(row).values()) for row in done.stdout.splitlines()] == [
        ("again", True, None),
        ("dry", False, "ROBOTS_DRY_RUN is on"),
        ("lost", False, f"its own {way} replaces the project's"),
        ("none", False, "its entry in DOWNLOADER_MIDDLEWARES is None"),
        ("off", False, "ROBOTS_ENABLED is False"),
        ("plain", True, None),
    ]
    assert done.returncode == 1


def test_outside_a_project(tmp_path):
    done = run(SCRAPY, "robots", "spiders", cwd=tmp_path)
    assert (done.returncode, "no spiders here" in done.stderr) == (2, True)


WITHOUT_COMPAT = """
import sys
sys.modules["scrapy_robots_ru.compat"] = None
from scrapy.cmdline import execute
execute()
"""


@pytest.mark.parametrize("command", ["version", "list", "crawl off"])
def test_other_commands_need_nothing_of_compat(tmp_path, command):
    quiet = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    project(tmp_path, WAYS | quiet, off={"ROBOTS_ENABLED": False})
    done = run(sys.executable, "-c", WITHOUT_COMPAT, *command.split(), cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
