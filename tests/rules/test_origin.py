import pytest

from scrapy_robots_ru.rules.origin import origin_of


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("HTTP://User:p@Example.RU:80/a", "http://example.ru"),
        ("https://example.ru:443?a", "https://example.ru"),
        ("https://example.ru:80", "https://example.ru:80"),
        ("http://Пример.РФ/", "http://xn--e1afmkfd.xn--p1ai"),
        ("http://[::1]:8/", "http://[::1]:8"),
        ("ftp://example.ru/", None),
    ],
)
def test_origin(url, origin):
    assert origin_of(url) == origin
