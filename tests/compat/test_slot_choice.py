"""The quick pick of a slot is exactly that of Scrapy's default queue."""

import random
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.settings import Settings
from scrapy.squeues import FifoMemoryQueue, LifoMemoryQueue

from scrapy_robots_ru.compat import internals
from scrapy_robots_ru.compat.slot_choice import speed_up


def build(slots, kind=DownloaderAwarePriorityQueue):
    downloader = SimpleNamespace(slots=slots, get_slot_key=lambda request: request.meta["slot"])
    crawler = SimpleNamespace(settings=Settings(), engine=SimpleNamespace(downloader=downloader))
    return kind(crawler, LifoMemoryQueue, "", start_queue_cls=FifoMemoryQueue)


@pytest.mark.skipif(internals.is_newer_than_tested(), reason="this Scrapy's queue is left as it is")
@pytest.mark.parametrize("seed", range(40))
def test_it_picks_the_same_requests(seed):
    rng, slots = random.Random(seed), {}
    names = [f"{rng.choice('aBя')}{number}" for number in range(rng.choice([1, 3, 10, 60]))]
    stock, quick = build(slots), build(slots)
    assert speed_up(quick)
    popped = 0
    for _ in range(1500):
        name, step = rng.choice(names), rng.random()
        if step < 0.4:
            meta = {"slot": name, "is_start_request": rng.random() < 0.2}
            request = Request("http://a/", priority=rng.randrange(3), meta=meta)
            stock.push(request)
            quick.push(request)
        elif step < 0.75:
            request = stock.pop()
            assert quick.pop() is request
            if request:
                popped += 1
                slot = slots.setdefault(request.meta["slot"], SimpleNamespace(active=[]))
                slot.active.append(request)
        elif name in slots:
            del slots[name].active[: rng.randrange(4)]
    assert popped > 300
    assert (len(quick), quick.close()) == (len(stock), stock.close())


def test_a_changed_queue_is_left_alone(monkeypatch):
    assert not speed_up(build({}, type("Own", (DownloaderAwarePriorityQueue,), {})))
    monkeypatch.setattr(DownloaderAwarePriorityQueue, "pop", lambda self: None)
    assert not speed_up(build({}))
