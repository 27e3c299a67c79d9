"""`scrapy robots spiders`, and what other commands import of the package."""

import json
import sys

import pytest

from tests.support.process import SCRAPY, run
from tests.support.site import redirect, rules

OURS = {"scrapy_robots_ru.RobotsTxtMiddleware": 100}
WAYS = {"DOWNLOADER_MIDDLEWARES": OURS, "ADDONS": {"scrapy_robots_ru.Addon": 100}}


def project(folder, settings, **spiders):
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    code = ["import scrapy, scrapy_robots_ru", "SPIDER_MODULES = ['project']"]
    code += [f"{name} = {value}" for name, value in settings.items()]
    for name, own in spiders.items():
        code.append(f"class {name}(scrapy.Spider):\n name = {name!r}\n custom_settings = {own}")
    (folder / "project.py").write_text("\n".join(code))


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_each_spider_and_why(tmp_path, way):
    spiders = {"plain": {}, "off": {"ROBOTS_ENABLED": False}, "again": {way: WAYS[way]}}
    project(tmp_path, {way: WAYS[way]}, **spiders)
    done = run(SCRAPY, "robots", "spiders", cwd=tmp_path)
    totals = "3 checked: 2 enforced, 1 turned off, 0 without the rules\n"
    assert (done.returncode, done.stderr) == (0, totals)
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


SPIDERS = {"plain": {}, "free": {"ROBOTSTXT_OBEY": False}, "off": {"ROBOTS_ENABLED": False}}


def listed(done):
    return {row.pop("spider"): row for row in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("project_obeys", [True, False])
def test_a_spider_that_will_now_obey_is_told_and_fails_nothing(tmp_path, project_obeys):
    project(tmp_path, WAYS | {"ROBOTSTXT_OBEY": project_obeys}, **SPIDERS)
    done = run(SCRAPY, "robots", "spiders", "--problems", "--json", cwd=tmp_path)
    [(name, row)] = listed(done).items()
    assert (name, row["enforced"], done.returncode) == ("free", True, 0)
    assert "ROBOTS_ENABLED = False" in row["reason"]
    assert "ROBOTS_ONLY_IF_OBEY = True" in row["reason"]
    assert "3 checked: 2 enforced (1 despite ROBOTSTXT_OBEY = False), 1 turned off" in done.stderr


def test_problems_include_a_spider_that_has_lost_the_rules(tmp_path):
    project(tmp_path, WAYS, plain={}, lost={name: {} for name in WAYS})
    done = run(SCRAPY, "robots", "spiders", "--problems", "--json", cwd=tmp_path)
    assert (list(listed(done)), done.returncode) == (["lost"], 1)
    assert done.stderr == "2 checked: 1 enforced, 0 turned off, 1 without the rules\n"


def test_only_if_obey_turns_it_off_on_purpose(tmp_path):
    project(tmp_path, WAYS | {"ROBOTSTXT_OBEY": True, "ROBOTS_ONLY_IF_OBEY": True}, **SPIDERS)
    rows = listed(run(SCRAPY, "robots", "spiders", "--json", cwd=tmp_path))
    assert [name for name, row in rows.items() if row["enforced"]] == ["plain"]
    assert "ROBOTS_ONLY_IF_OBEY" in rows["free"]["reason"]
    done = run(SCRAPY, "robots", "spiders", "--problems", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")


def test_check_works_in_a_project_that_does_not_obey(tmp_path, serve):
    project(tmp_path, WAYS | {"ROBOTSTXT_OBEY": False, "ROBOTS_ONLY_IF_OBEY": True})
    site = serve(rules("Disallow: /no"), {"/": redirect("/no")})
    done = run(SCRAPY, "robots", "check", site.url(), "--page", cwd=tmp_path)
    assert (done.returncode, site.pages) == (1, ["/"])


def test_outside_a_project(tmp_path):
    done = run(SCRAPY, "robots", "spiders", cwd=tmp_path)
    assert (done.returncode, "no spiders here" in done.stderr) == (2, True)


WITHOUT_COMPAT = """
import sys
sys.modules["scrapy_robots_ru.compat"] = None
from scrapy.cmdline import execute
execute()
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["version", "list", "crawl off"])
def test_other_commands_need_nothing_of_compat(tmp_path, command):
    quiet = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    project(tmp_path, WAYS | quiet, off={"ROBOTS_ENABLED": False})
    done = run(sys.executable, "-c", WITHOUT_COMPAT, *command.split(), cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
