"""The manual: its examples run, its links lead somewhere, and its reference is complete.

A `python` block is a spider, settings for the example project, or plain code. A `text` block right
after it has lines of its log, and a `console` block has lines of its commands' output. In both, "…"
stands for anything. `sh` blocks install or serve, as `.ci/run` and the fixtures here do.
"""

import dataclasses
import inspect
import json
import os
import re
import runpy
import shutil
from typing import get_args
from urllib.parse import quote

import pytest
import scrapy

import scrapy_robots_ru
from scrapy_robots_ru import PageRules, RobotsTxt, Verdict
from scrapy_robots_ru.base.events import Reason
from tests.support.process import SCRAPY, run
from tests.support.shared import ROOT
from tests.support.site import Reply

PACKAGE = ROOT / "scrapy_robots_ru"
DOCS = ROOT / "docs"
EXAMPLE = ROOT / "example_project"
PAGES = {path: path.read_text("utf-8") for path in sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])}
REFERENCE = PAGES[DOCS / "reference.md"]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")


def blocks(kind):
    return [
        pytest.param(
            block[2], block[3] or "", id=f"{path.name}:{text[: block.start()].count(chr(10))}"
        )
        for path, text in PAGES.items()
        for block in BLOCK.finditer(text)
        if block[1] == kind
    ]


def assert_shows(output, expected):
    for line in expected.splitlines():
        assert re.search(".*".join(map(re.escape, line.split("…"))), output), output[-4000:]


@pytest.fixture
def site(serve):
    """The example project's site, which is its own proxy too."""
    site = serve(default=Reply(status=404))
    for file in filter(os.path.isfile, (EXAMPLE / "site").rglob("*")):
        path = "/" + quote(file.relative_to(EXAMPLE / "site").as_posix()).removesuffix("index.html")
        reply = Reply(file.read_bytes(), headers={"Content-Type": "text/html"})
        site.routes[path] = site.routes[site.url(path)] = reply
    return site


@pytest.fixture
def localize(request, site):
    def to_our_ports(text):
        if "6379" in text:
            text = text.replace("redis://127.0.0.1:6379/0", request.getfixturevalue("redis").url)
        return re.sub(r"http://127.0.0.1:(8000|3128)", site.origin, text)

    return to_our_ports


def names_in(code):
    exec(code, names := {})
    return names


def spider_in(code):
    spiders = [each for each in names_in(code).values() if inspect.isclass(each)]
    return next((each for each in spiders if issubclass(each, scrapy.Spider)), None)


class SpiderIn:
    """Becomes the spider when the crawl's process unpickles it."""

    def __init__(self, code):
        self.code = code

    def __reduce__(self):
        return spider_in, (self.code,)


def settings_in(names):
    return {name: value for name, value in names.items() if name.isupper()}


@pytest.mark.parametrize(("code", "log"), blocks("python"))
def test_python_example(crawl, site, localize, tmp_path, code, log):
    code, log = localize(code), localize(log)
    own = settings_in(names_in(code))
    if not own and not spider_in(code):
        assert "assert " in code  # and those have just held
        return
    settings = settings_in(runpy.run_path(EXAMPLE / "bookshop/settings.py")) | own
    settings["SPIDER_MODULES"] = []
    paths = {"JOBDIR", "ROBOTS_REPORT", "ROBOTS_SUMMARY"}
    settings |= {name: str(tmp_path / own[name]) for name in paths & {*own}}
    if "ADDONS" in own:
        settings["DOWNLOADER_MIDDLEWARES"] = {}
    if own:
        code = localize((EXAMPLE / "bookshop/spiders/books.py").read_text("utf-8"))
    result = crawl(spider=SpiderIn(code), **settings)
    assert result.logged("INFO", "Obeying robots rules")
    assert log or result.items
    assert_shows(result.log, log)


@pytest.mark.parametrize(("session", "_"), blocks("console"))
@pytest.mark.slow
def test_console_example(site, localize, tmp_path, session, _):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    spider = project / "bookshop/spiders/books.py"
    spider.write_text(localize(spider.read_text("utf-8")), "utf-8")
    with (project / "bookshop/settings.py").open("a") as settings:
        settings.write("TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False\n")
    for command, expected in re.findall(r"(?m)^\$ (.+)\n((?:[^$].*\n)+)", localize(session)):
        path = f"{SCRAPY.parent}{os.pathsep}{os.environ['PATH']}"
        done = run("bash", "-c", command, cwd=project, PATH=path)
        assert "Traceback" not in done.stderr
        # The width of a column depends on the port.
        assert_shows(*(re.sub(" +", " ", text) for text in (done.stdout + done.stderr, expected)))


def test_every_block_is_of_a_kind_that_runs():
    kinds = {block[1] for text in PAGES.values() for block in BLOCK.finditer(text)}
    assert kinds == {"python", "console", "sh"}


def anchors(text):
    headings = re.findall(r"(?m)^#+ (.+)", BLOCK.sub("", text))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    links = {
        ((path.parent / target).resolve() if target else path, anchor)
        for path, text in PAGES.items()
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text)
    }
    assert {(page, at) for page, at in links if at not in {"", *anchors(PAGES[page])}} == set()
    assert {page for page, _ in links} == set(PAGES)


def test_reference_is_complete():
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    settings = set(re.findall(r'"(ROBOTS_[A-Z_]+)"', source))
    reasons = {reason for part in get_args(Reason) for reason in get_args(part)}
    kinds = [
        settings,
        re.findall(r'"(robotstxt/[a-z_]+)', source),
        re.findall(r'= "(\w+)"', (PACKAGE / "base/metakeys.py").read_text("utf-8")),
        re.findall(r'add_argument\(\s*"(--\w+)', source),
        reasons,
        {f"robotstxt/{reason}" for reason in reasons - {"disallow"}},
        scrapy_robots_ru.__all__,
        [field.name for kind in (PageRules, Verdict) for field in dataclasses.fields(kind)],
        [name for name in dir(RobotsTxt.parse(b"", "Webalta")) if name[0] != "_"],
    ]
    assert min(map(len, kinds)) >= 5
    code = " ".join(re.findall(r"`(.+?)`", REFERENCE))
    documented = set(re.findall(r"robotstxt/\w+|--\w+|\w+", code))
    assert {name for kind in kinds for name in kind} - documented == set()
    assert set(re.findall(r"ROBOTS_[A-Z_]+", "".join(PAGES.values()))) == settings


def test_reference_has_every_field_of_the_records_shown():
    shown = re.findall(r'(?m)^\{"version".*', "".join(PAGES.values()))
    fields = {field for record in shown for field in json.loads(record)}
    assert len(shown) >= 2
    assert [field for field in fields if f"`{field}`" not in REFERENCE] == []
