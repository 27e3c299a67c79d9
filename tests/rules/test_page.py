import sys
from datetime import datetime, timezone

import pytest
from scrapy.http import HtmlResponse, Response, TextResponse, XmlResponse

from scrapy_robots_ru import PageRules, page_rules
from scrapy_robots_ru.pages.response import restrictions
from tests.support import shared
from tests.support.site import tag

URL = "http://example.ru/"


def both_ways(response):
    """The middleware's quick way must agree with the public one."""
    full, quick = page_rules(response, "Webalta"), restrictions(response, ["webalta"])
    assert (full.noindex, full.nofollow) == (quick.noindex, quick.nofollow)
    return full.noindex, full.nofollow


def test_shared_cases():
    cases = shared.cases("cases/pages.jsonl")
    assert cases
    for case in cases:
        headers = {"X-Robots-Tag": case["x_robots_tag"]}
        response = HtmlResponse(URL, body=case["html"].encode(), headers=headers)
        assert both_ways(response) == (case["noindex"], case["nofollow"]), case


def test_real_pages():
    pages = {name.rpartition("/")[2]: body for name, body in shared.corpus("pages").items()}
    expected = shared.cases("corpus/pages-expected.jsonl")
    assert len(expected) == len(pages)
    for case in expected:
        response = HtmlResponse(URL, body=pages[case["file"].rpartition("/")[2]])
        assert both_ways(response) == (case["noindex"], case["nofollow"]), case


@pytest.mark.parametrize(
    "body",
    [
        *(
            ("я" + tag("noindex")).encode(each)
            for each in ("utf-16", "utf-32", "utf-8-sig", "koi8-r")
        ),
        b"<html><body></body></html>" + tag("noindex").encode(),
        b"<div>" * 3000 + b"<!-- <meta name=robots content=none> -->" + tag("noindex").encode(),
        b"<div>" * 500 + tag("noindex").encode(),
        b"<p>" + b"x" * 600_000 + tag("noindex").encode(),
        tag("\n NoIndex\n", " ROBOTS ").encode(),
        tag("follow,&nbsp;&#110;oindex").encode(),
        tag("&#x6E;oindex", "&#82;obots").encode(),
        b'<meta content="a>b, noindex" name=robots>',
        "<meta name=“robots” content=“noindex”>".encode(),
    ],
    ids=lambda body: repr(body[:30]),
)
def test_as_saved_and_typed(body):
    assert both_ways(HtmlResponse(URL, body=body)) == (True, False)


def test_only_html_has_tags():
    html = f'<html xmlns="http://www.w3.org/1999/xhtml">{tag("none")}</meta></html>'.encode()
    assert both_ways(XmlResponse(URL, body=html)) == (True, True)
    assert (
        page_rules(XmlResponse(URL, body=f"<rss>{tag('none')}</rss>".encode()), "a") == PageRules()
    )
    listing = TextResponse(URL, body=b"Write " + html, headers={"Content-Type": "text/plain"})
    assert page_rules(listing, "a") == PageRules()
    assert page_rules(HtmlResponse(URL, body=b'{"a": 1}'), "a") == PageRules()


def header(value):
    return page_rules(Response(URL, headers={"X-Robots-Tag": value}), "Bot,Webalta")


def test_other_directives():
    rules = header("NoArchive, max-snippet: 20, other: nosnippet, Webalta/2.0: notranslate")
    assert rules.directives == {"noarchive", "max-snippet:20", "notranslate"}


@pytest.mark.parametrize(
    "date",
    [
        "2010-11-25",
        "2010-11-25T00:00:00Z",
        "2010-11-25T03:00:00+03:00",
        "2010-11-24 21:00:00-03:00",
        "2010-11-25T00:00Z",
        "2010-11-25T00:00:00.0Z",
        "2010-11-25T00:00:00.000Z",
        "2010-11-25T00:00:00.0000000Z",
        "2010-11-25T03:00:00+0300",
        "2010-11-25T05:30:00.00+0530",
        "2010-11-25T03:00+03",
        "2010-11-24 21:00:00 -03:00",
        "2010-11-24 21:00:00 -0300",
        "20101125",
        "20101125T000000Z",
        "20101125T0300+03",
        *(["2010-W47-4"] if sys.version_info >= (3, 11) else []),
        "25 Nov 2010",
        "25 November 2010 03:00:00 +0300",
        "Thursday, 25-Nov-10 00:00:00 GMT",
        "25-Nov-2010 00:00:00 UTC",
        "November 25, 2010",
    ],
)
@pytest.mark.parametrize("joint", [", ", " ", ";"])
def test_unavailable_after(date, joint):
    rules = header(f"unavailable_after: {date}{joint}nofollow")
    assert rules.unavailable_after == datetime(2010, 11, 25, tzinfo=timezone.utc)
    assert rules.noindex
    assert rules.nofollow


@pytest.mark.parametrize(
    ("value", "noindex"),
    [
        ("ai-training:disallow, noindex", True),
        ("ai-training: none noindex", True),
        ("some-limit: large; noindex", True),
        ("other: nofollow, webalta: novel, noindex", True),
        ("other: ai-training:disallow, noindex", False),
        ("other: another: noindex", False),
        ("other: max-snippet:1, noindex", False),
        ("max-image-preview: none", False),
    ],
)
def test_a_prefix_names_a_robot_only_before_a_known_directive(value, noindex):
    assert header(value).noindex is noindex


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        ("Hello", "text/html"),
        ('<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01//EN">\n<HTML lang="ru">', None),
        ("<!-- saved -->", None),
        ("\n<html>", "text/plain"),
    ],
)
def test_html_that_scrapy_takes_for_text(start, kind):
    headers = {"Content-Type": kind} if kind else {}
    response = TextResponse(URL, body=(start + tag("none")).encode(), headers=headers)
    assert both_ways(response) == (True, True)


def test_a_tag_in_a_page_that_is_too_deep_keeps_its_line():
    response = HtmlResponse(URL, body=("<b>\n" * 3000 + tag("noindex")).encode())
    assert page_rules(response, "Webalta").noindex_line == 3001


@pytest.mark.parametrize("depth", [0, 3000])
@pytest.mark.parametrize("place", ["<head>{}</head><body>", "<head></head><body>{}"])
def test_a_tag_in_a_template_is_not_the_pages(place, depth):
    hidden = '<template><template></template><meta name="robots" content="noindex"></template>'
    html = place.format(hidden + '<meta name="robots" content="nofollow">') + "<div>" * depth
    rules = page_rules(HtmlResponse("http://a/", body=f"<html>{html}".encode()), "Webalta")
    assert (rules.noindex, rules.nofollow) == (False, True)


@pytest.mark.parametrize(
    "typed",
    [
        '<meta name="robots" value="noindex">',
        '<meta name="robot" content="noindex">',
        "<meta name=”robots” content=”follow, noindex”>",
        "<meta name=‘robots’ content=‘follow, noindex’>",
        "<meta content=’noindex, follow’ name=’robots’ />",
        "<meta name=robots content=noindex/>",
    ],
)
def test_tags_as_people_type_them(typed):
    response = HtmlResponse("http://a/", body=f"<html><head>{typed}", encoding="utf-8")
    for rules in (page_rules(response, "Webalta"), restrictions(response, ["webalta"])):
        assert (rules.noindex, rules.nofollow) == (True, False)
