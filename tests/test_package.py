"""The package as it is installed, and the rules of its layout."""

import pickle
import re
import shutil
import sys
import zipfile

import pytest

import scrapy_robots_ru
from scrapy_robots_ru import RobotsForbidden, RobotsUnreachable, Verdict
from tests.support.process import SCRAPY, run
from tests.support.shared import ROOT
from tests.support.site import page, rules, tag

PACKAGE = ROOT / "scrapy_robots_ru"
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


def test_wheel_works_in_a_new_project(tmp_path, serve):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(PACKAGE, source / PACKAGE.name)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    assert built.returncode == 0, built.stderr
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(installed)
    assert {path.relative_to(installed) for path in installed.glob("*/**/*.py*")} == {
        path.relative_to(ROOT) for path in PACKAGE.rglob("*.py")
    }
    assert (installed / PACKAGE.name / "py.typed").exists()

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


@pytest.mark.parametrize("command", [["fetch"], ["shell", "-c", "response.text"]])
def test_fetch_and_shell_answer_despite_a_long_delay(serve, command):
    site = serve(rules("Crawl-delay: 250"), {"/": "the page"})
    done = run(SCRAPY, *command, site.url(), cwd=ROOT / "example_project")
    assert done.stdout.strip() == "the page", done.stderr
    assert "Traceback" not in done.stderr


def test_demo(tmp_path):
    done = run(sys.executable, ROOT / "example_project/demo.py", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    kept, dropped = (part.splitlines()[1:] for part in done.stdout.split("\n\n"))
    assert [line.split()[0] for line in kept] == [
        *("/", "/admin/rules.html", "/book/onegin.html", "/book/souls.html", "/guestbook.html")
    ]
    assert {line.split()[0] for line in dropped} == {
        *("disallow", "noindex", "nofollow", "clean_param", "noindex_block", "rel_nofollow")
    }
    assert "Реклама" not in done.stdout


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


def test_reference_is_complete():
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    settings = set(re.findall(r'"(ROBOTS_[A-Z_]+)"', source))
    stats = set(re.findall(r'"(robotstxt/[a-z_]+)', source))
    meta_keys = set(re.findall(r'= "(\w+)"', (PACKAGE / "metakeys.py").read_text(encoding="utf-8")))
    assert min(map(len, (settings, stats, meta_keys))) > 5
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(robotstxt/\w+|\w+)", reference))
    assert {*settings, *stats, *meta_keys, *scrapy_robots_ru.__all__} - documented == set()
    assert set(re.findall(r"ROBOTS_[A-Z_]+", reference)) == settings


def test_doc_links_lead_somewhere():
    pages = [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]
    links = [
        path.parent / link
        for path in pages
        for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", path.read_text(encoding="utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []
    assert set(ROOT.glob("docs/*.md")) <= set(links)
