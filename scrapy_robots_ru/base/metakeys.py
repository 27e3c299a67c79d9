"""Every meta key of this package. Requests in a JOBDIR hold them, so none may be renamed."""

DONT_OBEY_ROBOTSTXT = "dont_obey_robotstxt"
DONT_OBEY_META_ROBOTS = "dont_obey_meta_robots"
ORIGINAL_URL = "robots_original_url"
ROBOTS_FETCH = "robots_fetch"  # for middlewares, on our own requests

# Private.
SOURCE_PAGE = "_robots_source_page"  # where Referer's policy withholds or cuts it
OWN_DONT_FILTER = "_robots_own_dont_filter"  # while we get a request past the duplicate filter
UNCLEANABLE = "_robots_uncleanable"  # a clean URL that the site redirected to a full one
SERVICE_FOR = "_robots_service_for"  # the URL of a page, and of the service that fetches it
RECORDED = "_robots_recorded"  # on a stand-in: the drops of its browser page that have a record
ON_DROP = "_robots_on_drop"  # a function that gets the request's drops, in place of the report
ITEM = "_robots_item"  # on the request for an item's page: the WaitingItem
HTML_ONLY = "_robots_html_only"  # on a request whose body is not needed unless it is HTML
OWN = "_robots_own"  # on every request that we build
CHOSEN_ORIGIN = "_robots_list_origin"  # on those for an origin that the user chose: that origin
GIVEN_HEADERS = "_robots_given_headers"  # on the others: an origin, and the headers meant for it
FILE_URL = "_robots_file_url"  # on those for a site's file, which a middleware may readdress
FETCH_ID = "_robots_fetch_id"  # on our own requests for robots.txt
UNCOUNTED = "_robots_uncounted"  # on those of them that Scrapy must not count as pages
CACHED = "_robots_cached"  # the URL, if HTTPCACHE was found to have its answer
REFUNDS = "_robots_refunds"  # the URL, and how many of its retries were not counted
