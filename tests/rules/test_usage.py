"""Refusals of a use, beyond the shared cases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import HtmlResponse, Response

from scrapy_robots_ru import RobotsTxt, Verdict, page_rules
from scrapy_robots_ru.rules.lint import lint
from scrapy_robots_ru.rules.usage import PURPOSES
from tests.support.properties import quick, text_of
from tests.support.site import rules, tag

URL = "http://example.ru/a/b"


def refused(text):
    parsed = {each: RobotsTxt.parse(text.encode(), "Webalta", purpose=each) for each in PURPOSES}
    return " ".join(each for each, robots in parsed.items() if not robots.allowed(URL))


@pytest.mark.parametrize(
    ("text", "purposes"),
    [
        (rules("Content-Usage: all=n, train-ai=y"), "search ai-input tdm"),
        (rules("Content-Usage: tdm=n", "Content-Usage: search=y"), "ai-input ai-train tdm"),
        (rules("Content-Usage: ai-output=n, search=y"), "ai-input"),
        (rules("Content-Usage: ai-output=n"), "search ai-input"),
        (rules("Content-Usage: train-ai=y, train-genai=n"), "ai-train"),
        (rules("Content-Usage: train-ai=n, train-ai=y"), ""),
        (rules("Content-Usage: train-ai=y", "Content-Usage: / train-ai=n"), "ai-train"),
        (rules("Content-Usage: /a/* search=y", "Content-Usage: /*/b search=n"), "search"),
        (rules("Content-Usage: train-ai=n", "Content-Signal: /a ai-train=yes"), "ai-train"),
        ("Content-Signal: ai-train=no\n" + rules("Content-Signal: /a ai-train=yes"), "ai-train"),
        ("Content-Usage: search=n\n" + rules("Allow: /", agent="Webalta"), "search"),
        (rules("Content-Signal: search=yes") + rules("Content-Signal: search=no", agent="B"), ""),
        (rules() + rules("Content-Signal: search=no", agent="B"), "search"),
    ],
)
def test_precedence(text, purposes):
    assert refused(text) == purposes
    assert RobotsTxt.parse(text.encode(), "Webalta").allowed(URL)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (rules("Content-Signal: search=yes; AI-Train = No"), "bad-usage-signal"),
        (rules("Content-Signal: ai_train=disallow"), "bad-usage-signal"),
        (rules('Content-Signal: "train-ai=n"'), "bad-usage-signal"),
        (rules("Content-Usage: ai-train: no"), "bad-usage-signal"),
        (rules("Content-Signals: ai-train=no"), "misspelled-key"),
        ("Content-Signal: ai-train=no", "no-user-agent"),
    ],
)
def test_a_plain_refusal_counts_and_the_linter_reports_it(text, code):
    assert refused(text) == "ai-train"
    assert [finding.code for finding in lint(text.encode())] == [code]


def test_well_formed_signals_are_no_finding():
    signal = "Content-Signal: search=yes,ai-train=no, use=reference"
    assert lint(rules(signal, "Content-Usage: /a/ train-ai=n, search=y;a=1").encode()) == []


def test_also_obey_adds_bans_and_lifts_none():
    text = rules("Disallow: /") + rules("Disallow: /own", agent="Webalta")
    text += rules("Disallow: /a", "Allow: /a/open", "Allow: /own", "Crawl-delay: 9", agent="gptbot")
    robots = RobotsTxt.parse(text.encode(), "Webalta", also_obey=["CCBot", "GPTBot"])
    assert robots.explain(URL) == Verdict(False, "Disallow: /a", 6, "GPTBot")
    assert [robots.allowed(f"http://a{path}") for path in ("/", "/a/open", "/own")] == [1, 1, 0]
    assert robots.crawl_delay is None


@pytest.mark.parametrize(
    ("directive", "page", "image"),
    [
        ("noai", "ai-input ai-train", "ai-input ai-train"),
        ("noimageai", "", "ai-input ai-train"),
        ("noimageindex", "", "search"),
        ("noarchive, nosnippet", "", ""),
    ],
)
def test_directives(directive, page, image):
    def purposes(response):
        return " ".join(p for p in PURPOSES if page_rules(response, "a", purpose=p).refuses_use)

    assert purposes(HtmlResponse(URL, body=tag(directive).encode())) == page
    headers = {"Content-Type": "image/png", "X-Robots-Tag": directive}
    assert purposes(Response(URL, headers=headers)) == image


@pytest.mark.parametrize(
    ("tdmrep", "is_reserved"),
    [
        ('{"tdm-reservation": 1}', True),
        ('\ufeff[{"location": "a/*", "tdm-reservation": "1"}]', True),
        ('[5, {"location": []}, {"location": "https://example.ru/a", "tdm-reservation": 1}]', True),
        ('[{"location": "/a$", "tdm-reservation": 1}]', False),
        ("[" * 100_000, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_tdmrep_as_people_write_it(tdmrep, is_reserved):
    found = page_rules(Response(URL), "a", purpose="tdm", tdmrep=tdmrep.encode())
    assert found.refuses_use is is_reserved


GROUP_LINES = ["User-agent: *", "User-agent: __usage_ai-training", "Disallow: /a/", "Allow: /a"]
signals = st.builds(
    "Content-{}: {}".format,
    st.sampled_from(["Usage", "Signal"]),
    text_of(["/a ", "/* ", "search=n", "bots=n", "train-ai=y", "ai-train=no", *',; ="\\я'], most=4),
)


@quick(150)
@given(st.lists(st.sampled_from(GROUP_LINES) | signals, min_size=3, max_size=6))
def test_a_purpose_never_opens_and_more_purposes_never_refuse_less(lines):
    body = "\n".join(lines).encode()
    each = [RobotsTxt.parse(body, "a", purpose=p).allowed(URL) for p in ("", *PURPOSES)]
    assert RobotsTxt.parse(body, "a", purpose=PURPOSES).explain(URL).allowed is all(each)
    assert each[0] or not any(each)
