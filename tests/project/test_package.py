"""The package as it is installed, and the rules of its layout."""

import pickle
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from scrapy_robots_ru import RobotsForbidden, RobotsUnreachable, Verdict
from tests.support.process import SCRAPY, run
from tests.support.shared import ROOT
from tests.support.site import Reply, page, rules, tag

PACKAGE = ROOT / "scrapy_robots_ru"
EXAMPLE = ROOT / "example_project"
SPIDER = """
import scrapy
class Plain(scrapy.Spider):
    name = "plain"
    async def start(self):
        yield scrapy.Request(self.url)
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""


@pytest.mark.slow
def test_wheel_works_in_a_new_project(tmp_path, serve):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in (PACKAGE, EXAMPLE):
        shutil.copytree(folder, source / folder.name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    assert built.returncode == 0, built.stderr
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(installed)
    assert {path.relative_to(installed) for path in installed.glob("*/**/*.py*")} == {
        *(path.relative_to(ROOT) for path in PACKAGE.rglob("*.py")),
        *(Path(PACKAGE.name, "example", p.relative_to(EXAMPLE)) for p in EXAMPLE.rglob("*.py")),
    }
    for path in (PACKAGE / "py.typed", *PACKAGE.rglob("*.js")):
        assert (installed / path.relative_to(ROOT)).exists()
    demo = "scrapy_robots_ru.example.demo"
    check_demo(run(sys.executable, "-m", demo, cwd=tmp_path, PYTHONPATH=str(installed)))

    run(SCRAPY, "startproject", "shop", cwd=tmp_path)
    project = tmp_path / "shop"
    (project / "shop/spiders/plain.py").write_text(SPIDER)
    with (project / "shop/settings.py").open("a") as settings:
        settings.write('DOWNLOADER_MIDDLEWARES = {"scrapy_robots_ru.RobotsTxtMiddleware": 100}\n')
        settings.write('ROBOTS_AGENT = "Webalta"\n')
    robots = rules("Disallow: /") + rules("Disallow: /no", agent="Webalta")
    site = serve(robots, {"/": page("/no", "/yes", head=tag("noindex"))})
    options = ["-a", f"url={site.url()}", "-o", "-:csv", "-s", "DOWNLOAD_DELAY=0"]
    done = run(SCRAPY, "crawl", "plain", *options, cwd=project, PYTHONPATH=str(installed))
    assert done.stdout.split() == ["url", site.url("/yes")], done.stderr
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/", "/yes"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [["fetch"], ["shell", "-c", "response.text"]])
def test_fetch_and_shell_answer_despite_a_long_delay(serve, command):
    site = serve(rules("Crawl-delay: 250"), {"/": "the page"})
    done = run(SCRAPY, *command, site.url(), "-s", "ROBOTS_PURPOSE=", cwd=EXAMPLE)
    assert done.stdout.strip() == "the page", done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", [["fetch"], ["shell", "-c", "response"]])
def test_fetch_and_shell_wait_out_no_outage(serve, command):
    down, busy = serve(Reply(status=503)), serve(default=Reply("", 503, {"Retry-After": 600}))
    runs = [
        run(SCRAPY, *command, it.url(), "-s", "ROBOTS_PURPOSE=", cwd=EXAMPLE) for it in (down, busy)
    ]
    assert "is unreachable (HTTP 503)" in runs[0].stderr
    assert ([hit.path for hit in down.hits], busy.pages) == (["/robots.txt"], ["/"] * 3)


def test_demo_prints_what_the_readme_shows(tmp_path):
    done = run(sys.executable, EXAMPLE / "demo.py", cwd=tmp_path)
    check_demo(done)
    for readme in ("README.md", "README.ru.md"):
        shown = re.search(r"(?s)```text\n(.+?)```", (ROOT / readme).read_text("utf-8"))[1]
        assert set(shown.splitlines()) < set(done.stdout.splitlines())


def check_demo(done):
    assert (done.returncode, done.stderr) == (0, "")
    kept, dropped = (part.splitlines()[1:] for part in done.stdout.split("\n\n"))
    assert [line.split()[0] for line in kept] == [
        *("/", "/admin/rules.html", "/book/onegin.html", "/book/souls.html", "/guestbook.html")
    ]
    assert {line.split()[0] for line in dropped} == {
        *("disallow", "noindex", "nofollow", "clean_param", "noindex_block", "rel_nofollow"),
        "usage",
    }
    assert "Реклама" not in done.stdout


def test_the_oldest_environment_pins_every_minimum():
    project = (ROOT / "pyproject.toml").read_text("utf-8").partition("[project]")[2]
    minimums = set(re.findall(r'"([\w-]+)>=([\d.]+)"', project))
    pins = set(re.findall(r"([\w-]+)==([\d.]+)\n", (ROOT / "setup.cfg").read_text("utf-8")))
    assert "scrapy" in dict(minimums)
    assert pins == minimums


def test_only_compat_reaches_into_the_engine():
    reaching = re.compile(r"engine\.(?:downloader|scraper|_)|downloadermiddlewares\.\w+ import")
    found = [
        path.parent for path in PACKAGE.rglob("*.py") if reaching.search(path.read_text("utf-8"))
    ]
    assert set(found) == {PACKAGE / "compat"}


def test_exceptions_survive_pickling():
    forbidden = pickle.loads(pickle.dumps(RobotsForbidden(Verdict(False, "Disallow: /", 2, "*"))))
    unreachable = pickle.loads(pickle.dumps(RobotsUnreachable("http://a", "HTTP 503")))
    assert (forbidden.verdict.line, unreachable.reason) == (2, "HTTP 503")
