import pytest
from scrapy.http import HtmlResponse, Response

from scrapy_robots_ru import strip_noindex

URL = "http://example.ru/"


@pytest.mark.parametrize(
    "html",
    [
        "a<noindex>[b]</noindex>c",
        "a<!--noindex-->[b]<!--/noindex-->c",
        "a<!-- NoIndex -->[b]<!-- / NOINDEX -->c",
        "<p>a<NOINDEX class=x>[b]</p><p>[c]</noindex >d</p>",
        '<noindex>[a]<a href="/x?a>b">[b]</a><img alt="kept"></noindex>',
        "<noindex>[a]<noindex>[b]</noindex>c</noindex>d",
        "<!--noindex-->[a]</noindex>b",
        "<svg><title/></svg>a<noindex>[b]</noindex>c",
        '<noindex><svg><style type="x" /><script a="b"/></svg>[a]</noindex>b',
        "<script src=/a/>'<noindex>'</script>a<noindex>[b]</noindex>",
        "a<noindex>[b]<p>[1 < 2]",
        "<noindex><script>[w('</noindex>')]</script>[a]</noindex>b",
        "<noindex><a title='</noindex>'>[a]</a><!-- </noindex> -->[b]</noindex>c",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1251", "utf-16", "utf-16-be"])
def test_bracketed_text_goes(html, encoding):
    def response(text):
        return HtmlResponse(URL, body="я" + text, encoding=encoding)

    kept = "".join(part.rpartition("]")[2] for part in html.split("["))
    assert strip_noindex(response(html)).text == response(kept).text


@pytest.mark.parametrize(
    "html",
    [
        "plain",
        "<script>'<noindex>'</script>a",
        "<a title='<noindex>' b=\"<!--noindex-->\">a</a>",
        "<!-- <noindex> -->a",
        "<textarea><noindex></textarea>a",
        "<noindexes>a",
        "a</noindex>b",
    ],
)
def test_a_page_without_blocks_is_the_same_object(html):
    response = HtmlResponse(URL, body=html.encode())
    assert strip_noindex(response) is response


def test_other_octets_and_other_types_are_left_alone():
    body = b"\xff\x98\r\n<noindex>a</noindex>\xd0"
    assert strip_noindex(HtmlResponse(URL, body=body)).body == body.replace(b">a<", b"><")
    assert strip_noindex(Response(URL, body=body)).body == body
