"""A site that gives a report something to say, and the report's rows."""

import json

from tests.support.site import Reply, page, rules, tag

RULES = rules("Disallow: /no", "Clean-param: ref")


def site_with_drops(serve):
    down = serve(Reply(status=503))
    routes = {
        "/": page("/no", "/hidden", "/closed", "/a?ref=1", down.url("/down")),
        "/no": tag("noindex"),
        "/hidden": "<html>\n" + tag("noindex") + "<noindex>text</noindex>",
        "/closed": Reply(page("/link"), headers={"X-Robots-Tag": "nofollow"}),
    }
    return serve(RULES, routes)


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def by_origin(path):
    """The records of a summary that has one line for each origin."""
    records = rows(path)
    assert len({record["origin"] for record in records}) == len(records)
    return {record["origin"]: record for record in records}
