"""Real files and pages."""

import random
import re
from collections import Counter

import pytest
from protego import Protego
from scrapy import Request
from scrapy.http import HtmlResponse

from scrapy_robots_ru import RobotsTxt, strip_noindex
from scrapy_robots_ru.pages.links import Links, anchors_if_any_is_nofollow
from scrapy_robots_ru.rules.lint import lint
from tests.support import shared
from tests.support.urls import SITE, urls_for


def runs_on(body, agent):
    """RFC 9309, 2.2.4: only a rule ends a run of User-agent lines. Protego ends it at a delay."""
    keys = b" ".join(re.findall(rb"(?m)^[ \t]*([a-z-]+) ?:", body.lower()))
    return re.search(rb"user-agent(?: (?!allow|disallow|user-agent)\S+)+ user-agent", keys)


def other_name(body, agent):
    """We compare a value's leading name whole. Protego looks for the whole value in our name."""
    values = re.findall(r"(?m)^\W*user-agent: *([^#\r\n]*)", body.decode("latin-1").lower())
    name = agent.lower()
    return any(
        value.strip("*") in name or re.match(rf"{name}[^\w.-]", value)
        for value in set(map(str.strip, values)) - {"*", name}
    )


DIFFERENCES = [other_name, runs_on]


@pytest.mark.slow
def test_we_agree_with_protego_but_for_listed_differences():
    rng, counts = random.Random(0), Counter()
    for name, body in shared.corpus("robots").items():
        theirs = Protego.parse(body.decode("utf-8-sig", "ignore"))
        for agent in ("Webalta", "Yandex", "Googlebot"):
            ours = RobotsTxt.parse(body, agent)
            for url in urls_for(body, rng, 20, derived=0.8):
                verdict = ours.explain(url)
                counts["all"] += 1
                counts["forbidden"] += not verdict.allowed
                if verdict.allowed != theirs.can_fetch(url, agent):
                    reason = next((f for f in DIFFERENCES if f(body, agent)), None)
                    assert reason, (name, agent, url, verdict)
                    counts["different"] += 1
                    counts[reason.__name__] += 1
    print(dict(counts))
    assert counts["forbidden"] > counts["all"] / 4
    assert counts["different"] < counts["all"] / 100


def test_most_real_files_lint_clean():
    files = shared.corpus("robots").values()
    warned = [any(each.severity == "warning" for each in lint(body)) for body in files]
    assert 0.03 < sum(warned) / len(files) < 0.15


def test_real_clean_params_remove_only_what_they_list():
    changed = 0
    for body in shared.corpus("robots").values():
        robots = RobotsTxt.parse(body, "Webalta")
        for names, path in re.findall(rb"(?im)^clean-param: *([\w&-]+) *(/[!-\"$-~]*)?", body):
            base = SITE + (path.decode().replace("*", "x").rstrip("$") or "/").partition("?")[0]
            name = names.decode().strip("&").split("&")[0]
            url = f"{base}?zz=%F2&{name}=1&yy="
            assert robots.clean_url(url) in (url, f"{base}?zz=%F2&yy=")
            changed += robots.clean_url(url) != url
    assert changed > 30


def texts(response):
    """Each text, and whether it is in a block, by lxml's reading of the page."""
    as_comment = r"(?is)(<!--.*?-->)|<(/?)noindex\s*>"
    marked = re.sub(as_comment, lambda tag: tag[1] or f"<!--{tag[2]}noindex-->", response.text)
    inside = False
    for node in response.replace(body=marked, encoding="utf-8").xpath("//text()|//comment()"):
        if isinstance(node.root, str):
            yield "".join(node.root.split()), inside
        elif mark := re.fullmatch(r"(?i)\s*(/?)\s*noindex\s*", node.root.text or ""):
            inside = not mark[1]


@pytest.mark.slow
def test_real_pages_lose_the_text_of_their_blocks_and_nothing_else():
    changed = 0
    for name, body in shared.corpus("pages").items():
        response = HtmlResponse(SITE, body=body)
        stripped = strip_noindex(response)
        changed += stripped is not response
        outside = "".join(text for text, inside in texts(response) if not inside)
        assert "".join(text for text, _ in texts(stripped)) == outside, name
        assert stripped.xpath("//@*").getall() == response.xpath("//@*").getall(), name
    assert changed >= 5


def test_real_pages_lose_only_links_marked_nofollow():
    dropped = 0
    for name, body in shared.corpus("pages").items():
        response = HtmlResponse(SITE, body=body)
        anchors = Links(response, None, anchors_if_any_is_nofollow(response))
        for link in response.css("a[href^='/'], a[href^='http://'], a[href^='https://']"):
            href = link.attrib["href"].strip()
            if "javascript:" not in href and anchors.nofollow_anchor(
                Request(response.urljoin(href))
            ):
                dropped += 1
                assert "nofollow" in link.attrib["rel"].lower(), name
    assert dropped > 100
