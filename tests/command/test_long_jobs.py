"""`scrapy robots check --page` on an index: slow sites, Ctrl-C and a terminal."""

import fcntl
import json
import os
import pty
import random
import select
import signal
import struct
import subprocess
import termios
import tracemalloc
from collections import Counter

import pytest

from scrapy_robots_ru.command.row import Row
from scrapy_robots_ru.command.sites import SiteChooser
from scrapy_robots_ru.command.spool import Entry, Spool
from tests.support.crawl import wait_until
from tests.support.process import SCRAPY, environment
from tests.support.site import HANG, Reply, rules


@pytest.fixture
def check(tmp_path):
    """Starts the command on a feed of URLs, or without any on a pipe that stays open."""
    started = []

    def start(urls=(), stderr=subprocess.PIPE, **settings):
        (tmp_path / "feed.jl").write_text("".join(json.dumps({"url": url}) + "\n" for url in urls))
        command = [SCRAPY, "robots", "check", "--page", "--json"]
        command += ["--feed", "feed.jl"] if urls else ["-"]
        for name, value in {"DOWNLOAD_DELAY": 0, **settings}.items():
            command += ["-s", f"{name}={value}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment(), bufsize=0, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def next_row(process):
    assert select.select([process.stdout], [], [], 60)[0], "no row came"
    return json.loads(process.stdout.readline())


def ending(process):
    """The URLs of the remaining rows, and the lines of standard error."""
    rows, errors = process.communicate(timeout=60)
    return [json.loads(row)["url"] for row in rows.splitlines()], errors.decode().splitlines()


def test_a_row_comes_as_soon_as_those_before_it(check, serve):
    site = serve(routes={"/p1": Reply(delay=100)})
    urls = site.urls(4)
    process = check(urls)
    assert next_row(process)["url"] == urls[0]
    wait_until(lambda: len(site.pages) == 4)
    site.answer_now()
    assert ending(process) == (urls[1:], ["4 checked: 4 keep"])
    assert process.returncode == 0


SLOW = {
    "paced": {"robots": rules("Crawl-delay: 250"), "default": HANG},
    "pages hang": {"routes": {"/p0": "quick"}, "default": HANG},
    "robots.txt hangs": {"robots": HANG},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SLOW)
def test_slow_sites_starve_no_other_and_ctrl_c_prints_what_is_done(check, serve, kind):
    slow = [serve(**SLOW[kind]) for _ in range(3)]
    quick = serve(routes={"/last": HANG})
    urls = [url for site in slow for url in site.urls(1500)]
    process = check([*urls, *quick.urls(20), quick.url("/last")], CONCURRENT_REQUESTS=4)
    wait_until(lambda: "/last" in quick.pages and quick.in_flight == 1, timeout=25)
    process.send_signal(signal.SIGINT)
    done, (totals, stop) = ending(process)
    assert done == [url for url in [*urls, *quick.urls(20)] if url in done]
    assert set(quick.urls(16)) <= set(done)  # the last few may have been on their way
    assert totals == f"{len(done)} checked: {len(done)} keep"
    assert stop == f"scrapy robots: stopped with {4521 - len(done):,} of 4,521 URLs left"
    assert process.returncode == 2


def test_requests_that_wait_for_a_turn_take_no_room(check, serve):
    paced = [serve(rules("Crawl-delay: 250")) for _ in range(3)]
    quick = serve()
    check([url for site in [*paced, quick] for url in site.urls(5)], CONCURRENT_REQUESTS=1)
    wait_until(lambda: len(quick.pages) == 5)


def test_a_reader_that_pauses_holds_up_no_download(check, serve):
    site = serve()
    urls = site.urls(60, prefix="/" + "long" * 450)  # their rows fill the pipe
    process = check(urls)
    wait_until(lambda: len(site.pages) == 60)
    assert ending(process) == (urls, ["60 checked: 60 keep"])


def test_a_reader_that_leaves_ends_the_check(check, serve):
    site = serve(routes={"/p1": Reply(delay=100)})
    process = check([*site.urls(2), serve(default=HANG).url()])
    next_row(process)
    process.stdout.close()
    site.answer_now()
    assert process.wait(60) == 2
    assert b"Traceback" not in process.stderr.read()


def test_the_projects_concurrency_holds(check, serve):
    sites = [serve() for _ in range(4)]
    at_once = []

    def answer(_hit):
        at_once.append(1 + sum(site.in_flight for site in sites))
        return Reply(delay=0.05)

    for site in sites:
        site.default = answer
    urls = [url for site in sites for url in site.urls(6)]
    assert ending(check(urls, CONCURRENT_REQUESTS=2))[0] == urls
    assert max(at_once) <= 2


@pytest.mark.slow
def test_ctrl_c_while_the_input_is_silent(check, serve, reactor):
    site = serve(routes={"/p0": HANG})
    process = check(**reactor)
    process.stdin.write(f"{site.url('/a')}\n{site.url('/p0')}\n".encode())
    assert next_row(process)["url"] == site.url("/a")
    wait_until(lambda: site.in_flight)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 2
    stop = "scrapy robots: stopped with 1 of 2 URLs left, and the rest of the input unread"
    assert ending(process) == ([], ["1 checked: 1 keep", stop])


def test_a_terminal_shows_a_bar_and_then_the_totals(check, serve):
    site = serve()
    terminal, its_end = pty.openpty()
    fcntl.ioctl(its_end, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = check(stderr=its_end)
    shown = bytearray()

    def shows(text):
        if select.select([terminal], [], [], 0)[0]:
            shown.extend(os.read(terminal, 9999))
        return text in shown

    for url in site.urls(3):
        process.stdin.write(url.encode() + b"\n")
        assert next_row(process)["url"] == url
    wait_until(lambda: shows(b"| 3/3 ["))
    process.stdin.close()
    wait_until(lambda: shows(b"\r3 checked: 3 keep\r\n"))
    assert (process.wait(60), len(site.robots_hits)) == (0, 1)
    os.close(terminal)
    os.close(its_end)


def test_rows_behind_a_slow_one_take_no_memory():
    spool = Spool()
    tracemalloc.start()
    spool.add(Entry("a", number, f"http://a/{number}") for number in range(5000))
    for number in range(1, 5000):
        spool.finish(number, Row(f"http://a/{number}"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert spool.next_rows(10) == []
    spool.finish(0, Row(spool.take("a", 1)[0].line))
    assert [row.url for row in spool.next_rows(2)] == ["http://a/0", "http://a/1"]
    spool.close()


@pytest.mark.parametrize("seed", range(20))
def test_each_url_starts_once_at_the_least_busy_site(seed):
    rng = random.Random(seed)
    sites = SiteChooser(per_site=3)
    waiting = Counter()
    running = Counter()
    limits = dict.fromkeys("abcd", 1)
    for position in range(500):
        name = rng.choice("abcd")
        step = rng.choice(["add", "start", "finish"])
        if step == "add":
            sites.add(name, position)
            waiting[name] += 1
        elif step == "finish" and running[name]:
            sites.finished(name, has_delay=name == "a")
            running[name] -= 1
            limits[name] = 1 if name == "a" else 3
        elif step == "start":
            ready = [each for each in +waiting if running[each] < limits[each]]
            chosen = sites.choose()
            assert chosen in (ready or [None])
            if chosen:
                assert running[chosen] == min(running[each] for each in ready)
                sites.started(chosen, position, urls=1)
                waiting[chosen] -= 1
                running[chosen] += 1
