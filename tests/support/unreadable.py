"""Answers for robots.txt that are neither rules nor a sign that there are none, by cause."""

import gzip

from .site import Reply, page, redirect, rules

UNREADABLE = {
    "HTTP 401": Reply(status=401),
    "HTTP 403": Reply(rules("Disallow: /"), 403),
    "HTTP 202": Reply(status=202),
    "redirects that lead to no file": redirect("/robots.txt"),
    "HTTP 200 with HTML and no rules": page(body="<script>\nhost: 'a',\nallow: 1</script>"),
    "HTTP 200 with binary data and no rules": gzip.compress(rules("Disallow: /").encode()),
}
