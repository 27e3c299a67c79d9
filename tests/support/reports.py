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
