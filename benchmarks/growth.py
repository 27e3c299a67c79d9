"""the cost of ten times the input, as a multiple; times are of the fastest round"""

import time
from functools import partial

from scrapy import Request
from scrapy.http import HtmlResponse

from scrapy_robots_ru import RobotsTxt, page_rules, strip_noindex
from scrapy_robots_ru.pages.links import Links, anchors_if_any_is_nofollow
from scrapy_robots_ru.pages.response import restrictions
from scrapy_robots_ru.rules.lint import lint

from .common import interleaved, traced

SITE = "http://example.ru/"
STAR = "User-agent: *\n"


def lines(template, count):
    return "".join(template.replace("#", str(number)) for number in range(count))


def robots_txt(text, path="catalog/a/b?ref=1&id=7", purpose=()):
    def work():
        robots = RobotsTxt.parse(body, "Webalta", purpose=purpose)
        return robots, [
            (robots.explain(SITE + path), robots.clean_url(SITE + path)) for _ in range(5)
        ]

    body = text.encode()
    return work


def on_page(function, html="", header=()):
    body = html.encode()
    return lambda: function(HtmlResponse(SITE, body=body, headers={"X-Robots-Tag": header}))


def read_rules(response):
    return restrictions(response, ["webalta"]), page_rules(response, "Webalta")


def follow_links(response):
    anchors = Links(response, None, anchors_if_any_is_nofollow(response))
    return [
        anchors.nofollow_anchor(Request(SITE + href)) for href in response.xpath("//@href").getall()
    ]


# With n = 20,000 the files come near 500 KiB.
SHAPES = {
    "plain rules": lambda n: robots_txt(STAR + lines("Disallow: /dir/#/x\n", n)),
    "wildcard rules": lambda n: robots_txt(STAR + lines("Disallow: /*catalog*#$\n", n)),
    "groups": lambda n: robots_txt(lines("User-agent:*\nAllow:/#\n", n)),
    "User-agent lines over rules": lambda n: robots_txt(STAR * n + lines("Allow:/#\n", n // 2)),
    "one line": lambda n: robots_txt(f"{STAR}Disallow: /" + "я*%2f" * 4 * n),
    "Clean-param lines": lambda n: robots_txt(lines("Clean-param: ref /#\n", n)),
    "Content-Usage lines": lambda n: robots_txt(
        STAR + lines("Content-Usage: /# train-ai=n\n", n // 2), purpose="ai-train"
    ),
    "URL length": lambda n: robots_txt(STAR + lines("Disallow: /*a*#b\n", 50), "a/%FF" * n),
    "query parameters": lambda n: robots_txt(
        "Clean-param: ref", "?" + lines("ref=1&p#=2&", n // 4)
    ),
    "lint": lambda n: partial(lint, (STAR + lines("Disalow: a/# /b\n", n // 4)).encode()),
    "meta tags": lambda n: on_page(read_rules, lines("<meta name=robots content=none,a#>", n // 4)),
    "unclosed meta tags": lambda n: on_page(read_rules, '<meta a= b="c' * n),
    "header directives": lambda n: on_page(read_rules, header=lines("a#, max-a:1, webalta: ", n)),
    "links": lambda n: on_page(follow_links, lines("<a rel=nofollow href=#>a</a>", n // 4)),
    "noindex blocks": lambda n: on_page(strip_noindex, "<noindex>a</noindex>b" * n),
    "unclosed markup": lambda n: on_page(strip_noindex, "<noindex>a" + "<a b='<!--" * n),
}


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def run(options):
    for name, shape in SHAPES.items():
        small, large = shape(2_000), shape(20_000)
        times = interleaved(
            options.rounds, {"small": partial(seconds, small), "large": partial(seconds, large)}
        )
        fastest = min(times["large"])
        memory = traced(large)[1] / traced(small)[1]
        print(
            f"  {name:<30}time {fastest / min(times['small']):5.1f} ({fastest * 1000:4.0f} ms), "
            f"peak memory {memory:5.1f}",
            flush=True,
        )
