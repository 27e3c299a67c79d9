"""Every meta key of this package. Requests in a JOBDIR hold them, so none may be renamed."""

DONT_OBEY_ROBOTSTXT = "dont_obey_robotstxt"
DONT_OBEY_META_ROBOTS = "dont_obey_meta_robots"
ORIGINAL_URL = "robots_original_url"
ROBOTS_FETCH = "robots_fetch"  # for middlewares, on our own requests

# Private.
SOURCE_PAGE = "_robots_source_page"  # the linking page, if the Referer header does not give it
OWN_DONT_FILTER = "_robots_own_dont_filter"  # the request's own value, while we have set ours
UNCLEANABLE = "_robots_uncleanable"  # a clean URL that the site redirected to a full one
SERVICE_FOR = "_robots_service_for"  # the URL of a page, and of the service that fetches it
RECORDED = "_robots_recorded"  # on a stand-in: the drops of its browser page that have a record
ON_DROP = "_robots_on_drop"  # a function that gets the request's drops, in place of the report
ITEM = "_robots_item"  # on the request for an item's page: the WaitingItem
HTML_ONLY = "_robots_html_only"  # on a request whose body is not needed unless it is HTML
OWN = "_robots_own"  # on every request that we build
CHOSEN_ORIGIN = "_robots_list_origin"  # on our request, if the user chose its origin: that one
GIVEN_HEADERS = "_robots_given_headers"  # on our other requests: an origin, and headers for it
FILE_URL = "_robots_file_url"  # of a site's file, in case a middleware sends it to a service
FETCH_ID = "_robots_fetch_id"  # on our own requests for robots.txt and tdmrep.json
UNCOUNTED = "_robots_uncounted"  # on those of them that Scrapy must not count as pages
CACHED = "_robots_cached"  # the URL, if HTTPCACHE was found to have its answer
REFUNDS = "_robots_refunds"  # the URL, and how many of its retries were not counted
