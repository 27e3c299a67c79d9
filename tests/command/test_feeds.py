"""`scrapy robots check --feed`, on what Scrapy's exporters write and spreadsheets save."""

import gzip
import json
from io import BytesIO

import pytest
from scrapy.exporters import CsvItemExporter, JsonItemExporter, JsonLinesItemExporter

from scrapy_robots_ru.command.lines import BadLine, batches
from scrapy_robots_ru.command.session import CommandError
from tests.support.process import SCRAPY, run
from tests.support.site import rules

URLS = ["http://shop.test/a.pdf", "http://shop.test/b,c;d"]
EXPORTERS = {"csv": CsvItemExporter, "json": JsonItemExporter, "jsonl": JsonLinesItemExporter}


def exported(kind, field="url"):
    exporter = EXPORTERS[kind](file := BytesIO())
    exporter.start_exporting()
    for url in URLS:
        exporter.export_item({"title": 'Чай, "зелёный"\n' * 20_000, field: url})
    exporter.finish_exporting()
    return file.getvalue()


def read(tmp_path, name, data, field="url"):
    (tmp_path / name).write_bytes(data)
    return [url for batch in batches([], str(tmp_path / name), field) for url in batch]


@pytest.mark.parametrize("kind", EXPORTERS)
def test_each_format_plain_and_gzipped(tmp_path, kind):
    assert read(tmp_path, f"feed.{kind}", exported(kind)) == URLS
    assert read(tmp_path, f"F.{kind.upper()}.gz", gzip.compress(exported(kind, "to")), "to") == URLS


@pytest.mark.parametrize(
    "saved",
    [
        exported("csv").decode().encode("utf-8-sig"),
        exported("csv").decode().encode("cp1251"),
        f'Title; URL \r\nЧай;{URLS[0]}\r\n;\r\n\r\na;"{URLS[1]}"\r\n'.encode(),
        f"url\ttitle\n{URLS[0]}\ta\nurl\ttitle\n{URLS[1]}".encode(),
    ],
    ids=["bom", "cp1251", "semicolons", "tabs, appended"],
)
def test_a_csv_that_was_saved_again(tmp_path, saved):
    assert read(tmp_path, "feed.csv", saved) == URLS


@pytest.mark.parametrize(
    "text",
    [
        "url,image\n{0},{image}\nimage,url\n{image},{1}\n",
        "url\n{0}\ntitle,image,URL\nTea,{image},{1}\n",
        "image,url\n{image},{0}\nurl\n{1}\n",
        "url,image\n{0},{image}\n\ufeffimage,url\n{image},{1}\n",
        "url;image\n{0};{image}\nimage,url\n{image},{1}\n",
        "title,url\nurl,{0}\ntitle,{1}\n",
    ],
    ids=["swapped", "wider", "narrower", "joined with cat", "other delimiter", "no header"],
)
def test_a_second_run_has_its_own_header(tmp_path, text):
    text = text.format(*(f'"{url}"' for url in URLS), image="http://shop.test/a.png")
    assert read(tmp_path, "feed.csv", text.encode()) == URLS


def test_a_run_without_the_column_gives_no_other_in_its_place(tmp_path):
    text = "url,title\nhttp://a/1,a\nimage,title\nhttp://a/2.png,b\ntitle,url\nc,http://a/3\n"
    first, second, third = read(tmp_path, "feed.csv", text.encode())
    assert (first, type(second), third) == ("http://a/1", BadLine, "http://a/3")


def test_a_row_without_a_url_is_no_header(tmp_path):
    first, second = read(tmp_path, "feed.csv", b"title,url\nURL,\nTea,http://a/\n")
    assert (type(first), second) == (BadLine, "http://a/")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", "url\nhttp://a/".encode("utf-16"), "not in UTF-8"),
        ("a.csv", b"link,title\nhttp://a/,b", 'no column "url" (see --field)'),
        ("a.csv", b'url\n"http://a/', "unexpected end of data"),
        ("a.json", b"[]\n[]", "Extra data"),
        ("a.json", b"{}", "not a JSON array"),
        ("a.jl", b"[\n", "a JSON array"),
        ("a.jl.gz", gzip.compress(b"{}", mtime=0)[:12], "ended before"),
        ("a.xml", b"", "expected a .jsonl"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, data, cause):
    with pytest.raises(CommandError) as error:
        read(tmp_path, name, data)
    assert cause in str(error.value)


def test_a_bad_row_costs_only_itself(tmp_path):
    rows = read(tmp_path, "a.csv", "url,a\n,b\nhttp://a/я,c\nhttp://a/,d".encode("cp1251"))
    assert ([type(row) for row in rows], rows[-1]) == ([BadLine, BadLine, str], "http://a/")


def test_the_command(serve, tmp_path):
    site = serve(rules("Disallow: /*.pdf$"))
    (tmp_path / "a.csv").write_text(f"link,title\n{site.url('/a.pdf')},Tea\n")
    done = run(
        SCRAPY, "robots", "check", "--feed", "a.csv", "--field", "link", "--json", cwd=tmp_path
    )
    assert (done.returncode, json.loads(done.stdout)["reason"]) == (1, "disallow")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_standard_input_takes_neither_csv_nor_an_array(tmp_path, kind):
    done = run(SCRAPY, "robots", "check", "-", stdin=exported(kind).decode(), cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, "--feed" in line) == (2, "", True)


def test_urls_before_a_fault_of_the_input_are_checked(serve, tmp_path):
    url = serve().url()
    done = run(SCRAPY, "robots", "check", url, "--feed", "missing.csv", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["url"]) == (2, url)
    assert "cannot read missing.csv" in done.stderr
