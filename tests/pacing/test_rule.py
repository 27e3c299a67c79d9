"""The rate rule by itself: answers in, decisions out."""

import pickle
import random

import pytest

from scrapy_robots_ru.pacing.patience import Patience, Refusal, section_of
from scrapy_robots_ru.pacing.rate import Decision, Rate, RateState, Refund

approx = pytest.approx

LATENCY = 0.001


class Site:
    """Answers the rule's requests one at a time, each as soon as the last decision lets it go."""

    def __init__(self, longest=300, wait=None, is_resumed=False):
        self.rate = Rate(longest, Patience(wait, is_resumed=is_resumed))
        self.decision = Decision()
        self.now = 0.0
        self.number = 0

    @property
    def state(self):
        return self.decision.state

    @property
    def pause(self):
        return max(self.decision.paused_until - self.now, 0)

    def depart(self, path):
        departed = max(self.now + self.decision.gap, self.decision.paused_until)
        self.now = departed + LATENCY
        self.number += 1
        return f"http://site.test{path or f'/p{self.number}'}", departed

    def serve(self, times=1, path=None, **more):
        for _ in range(times):
            self.decision = self.rate.served(*self.depart(path), **more)
        return self

    def refuse(self, times=1, path=None, section=None, **more):
        for _ in range(times):
            url, departed = self.depart(f"/{section}/{self.number}" if section else path)
            self.decision = self.rate.refused(Refusal(url, departed, self.now, **more))
        return self

    def refuse_until(self, condition, **more):
        """The number of refusals that it took."""
        for count in range(1, 2000):
            if condition(self.refuse(**more).decision):
                return count
        raise AssertionError("it did not happen")

    def refusals_to_pause(self, **more):
        return self.refuse_until(lambda decision: decision.state is RateState.PAUSED, **more)

    def waited_for(self, **more):
        """The seconds of such refusals until the site is left, or counts as unreachable."""
        self.refuse_until(lambda it: it.state is RateState.LEFT or it.is_unreachable, **more)
        return approx(self.decision.refused_for, abs=0.01)

    def lap(self, pages, seconds):
        """A whole lap of so many pages and seconds."""
        end = self.now - LATENCY + seconds
        self.serve(pages - 1).refusals_to_pause()
        assert self.decision.paused_until <= end
        self.now = end - self.decision.gap
        return self.serve()


def in_a_lap(**options):
    return Site(**options).serve().refuse(4).serve()


def limited():
    """A site where waiting has got a refused request served."""
    return Site().serve().refuse(4).serve(was_refused=True)


def spaced():
    site = in_a_lap().lap(pages=10, seconds=10)
    assert site.state is RateState.SPACED
    return site


def test_pages_alone_change_nothing():
    site = Site().serve()
    first = site.decision
    assert site.serve(100).decision is first
    assert first == Decision()


@pytest.mark.parametrize("answer", ["serve", "refuse"])
def test_memory_does_not_grow_with_the_site(answer):
    site = Site()
    sizes = []
    for start in (1000, 3000):
        for number in range(start, start + 1100):
            getattr(site, answer)(path=f"/section{number}/a")
        sizes.append(len(pickle.dumps(site.rate)))
    assert sizes[1] < sizes[0] + 10


def test_four_refusals_pause_and_a_page_takes_a_quarter_off():
    assert Site().serve(50).refusals_to_pause() == 4
    assert Site().refuse(3).serve(4).refusals_to_pause() == 2
    assert Site().refuse(3).serve(100).refusals_to_pause() == 4
    assert in_a_lap().serve(100).refusals_to_pause() == 4


def test_a_pause_grows_with_each_new_request_within_bounds():
    site = Site().serve().refuse(4)
    assert site.pause == approx(0.4)
    assert site.refuse(46).pause == approx(5)
    assert site.refuse(100).pause == approx(10)
    assert Site(longest=3).serve().refuse(50).pause == approx(3)


def test_after_a_retry_a_pause_is_half_the_time_paused_so_far():
    site = Site().serve().refuse(4, is_new=False)
    began = site.now
    assert site.pause == approx(0.2)
    assert site.refuse(6, is_new=False).pause == approx((site.now - began) / 2)


def test_a_pause_is_no_shorter_than_the_gap():
    site = spaced().refuse(2)
    assert (site.state, site.pause) == (RateState.PAUSED, approx(site.decision.gap))


def test_what_left_before_the_pause_neither_lengthens_nor_ends_it():
    site = Site().serve().refuse(4)
    until = site.decision.paused_until
    assert site.rate.refused(Refusal("http://site.test/a", 0, until - 0.01)).paused_until == until
    decision = site.rate.served("http://site.test/b", 0)
    assert (decision.state, decision.paused_until) == (RateState.PAUSED, until)


def test_the_first_pause_sets_no_gap_and_a_lap_does():
    assert (in_a_lap().state, in_a_lap().decision.gap) == (RateState.FREE, 0)
    assert in_a_lap().lap(pages=20, seconds=60).decision.gap == approx(1.1 * 3)
    assert in_a_lap(longest=2).lap(pages=20, seconds=60).decision.gap == 2


def test_under_a_gap_two_refusals_pause_and_a_page_takes_a_tenth_off():
    assert spaced().refusals_to_pause() == 2
    assert spaced().refuse().serve(9).refuse().state is RateState.SPACED
    assert spaced().refuse().serve().refusals_to_pause() == 2
    assert spaced().refuse().serve().refuse().serve().refusals_to_pause() == 1
    assert spaced().refuse().serve(11).refusals_to_pause() == 2
    assert spaced().serve(50).refusals_to_pause() == 2


def test_pages_shorten_the_gap_ever_faster_until_it_is_gone():
    site = spaced()
    gap = site.decision.gap
    assert site.serve(2).decision.gap == approx(gap * (1 - 0.0004) * (1 - 0.0008))
    assert site.serve(150).state is RateState.SPACED
    assert (site.serve(20).state, site.decision.gap) == (RateState.FREE, 0)


def test_a_long_gap_that_was_a_wrong_guess_wears_off_sooner():
    site = spaced().lap(pages=3, seconds=900)
    began = site.now
    assert site.serve(260).state is RateState.FREE
    assert site.now - began < 2 * 3600
    site = in_a_lap(longest=10**6).lap(pages=10, seconds=10).lap(pages=1, seconds=10**5)
    assert site.serve().decision.gap == approx(1.1 * 10**5 / 2, rel=0.01)


def test_the_next_gap_starts_from_the_shortened_one():
    site = spaced().serve(70)
    reached = site.decision.gap
    assert site.refuse(2).serve().decision.gap == approx(1.1 * reached, rel=0.05)


def test_a_gap_that_keeps_growing_is_dropped_and_the_next_takes_more():
    site = spaced().lap(pages=10, seconds=100)  # one lap may hold an outage
    assert site.state is RateState.SPACED
    assert (site.lap(pages=10, seconds=1000).state, site.decision.gap) == (RateState.FREE, 0)
    assert site.refusals_to_pause() == 16


def test_gaps_that_have_shrunk_earn_no_credit():
    site = spaced().serve(120).refuse(2).serve()
    assert site.lap(pages=10, seconds=100).lap(pages=10, seconds=1000).state is RateState.FREE


def test_a_gap_at_the_cap_is_not_useless():
    site = in_a_lap().lap(pages=3, seconds=3000)
    assert site.decision.gap == 5  # so far, it may have been an outage
    for seconds in (3000, 9000, 27_000, 81_000):
        assert site.lap(pages=3, seconds=seconds).decision.gap == 300


def in_doubt():
    """A site where slowing down has not helped."""
    return spaced().lap(pages=10, seconds=100).lap(pages=10, seconds=1000)


def test_a_requests_sixth_refusal_pauses_by_itself_and_makes_no_lap():
    assert limited().refuse(refunds=4, is_new=False).state is RateState.FREE
    site = limited().refuse(refunds=5, is_new=False)
    assert (site.state, site.pause) == (RateState.PAUSED, approx(0.2))
    assert (site.serve().state, site.decision.gap) == (RateState.FREE, 0)


def test_a_request_that_is_refused_twice_in_a_run_pauses_by_itself():
    def again(**more):
        return Site().serve().refuse(path="/api", body_hash=1).refuse(is_new=False, **more).state

    assert again(path="/api", body_hash=1) is RateState.PAUSED
    assert again(path="/api", body_hash=2) is RateState.FREE
    assert again(path="/other", body_hash=1) is RateState.FREE


def test_retries_that_may_be_dead_pause_whatever_the_threshold():
    assert in_doubt().serve().refusals_to_pause(is_new=False) == 4
    assert in_doubt().refuse(3).refusals_to_pause(is_new=False) == 1


@pytest.mark.parametrize(
    ("more", "refund"),
    [
        ({}, Refund.COUNTED),
        ({"refunds": 1}, Refund.COUNTED),
        ({"refunds": 2}, Refund.NONE),
        ({"retry_after": 30}, Refund.NONE),
    ],
)
def test_a_last_try_pauses_twice_before_it_is_taken_for_dead(more, refund):
    site = Site().serve().refuse(is_new=False, is_last_try=True, **more)
    assert site.decision.refund is refund
    assert (site.state is RateState.PAUSED) == (refund is Refund.COUNTED)


def test_retries_that_may_be_dead_teach_no_gap():
    site = in_a_lap().refuse(3, is_new=False).serve()
    assert site.refusals_to_pause(is_new=False) == 4
    assert site.serve().decision.gap == 0
    assert limited().refuse(4, is_new=False).serve().decision.gap > 0


def test_an_old_retrys_retry_after_needs_a_limit_that_was_met_and_a_refused_probe():
    again = {"retry_after": 30, "is_new": False}
    assert Site().serve().refuse(retry_after=30).serve(4).refuse(**again).pause == 0
    assert Site().serve(was_refused=True).refuse(**again).pause == 0
    helped = Site().serve().refuse(retry_after=30).serve(4, was_refused=True)
    assert in_a_lap().refuse(**again).pause == 0
    for site in (helped, limited()):
        assert site.refuse(**again).pause == approx(0.2)
        assert site.refuse(**again).pause == approx(30)


def test_retry_after_pauses_at_once_up_to_the_cap():
    site = Site().refuse(retry_after=40)
    assert (site.state, site.pause) == (RateState.PAUSED, approx(40))
    assert site.decision.asked_until == site.decision.paused_until
    assert Site().refuse(retry_after=9000).pause == approx(300)
    assert Site().refuse(4).decision.asked_until < 0


def test_a_shorter_retry_after_does_not_undo_a_longer_one():
    site = Site().refuse(retry_after=40)
    late = site.rate.refused(Refusal("http://site.test/a", 0, 1, retry_after=2))
    assert late.asked_until == site.decision.asked_until


def test_our_own_pause_holds_beside_the_sites():
    site = Site().refuse(retry_after=40).refuse(retry_after=1, is_new=False)
    assert site.pause == approx(20, abs=0.01)


def test_a_pause_whose_run_was_broken_by_a_slow_page_still_makes_a_lap():
    site = Site().serve().refuse(3)
    departed = site.now
    site.refuse()
    site.rate.served("http://site.test/slow", departed)
    assert site.serve().lap(pages=10, seconds=10).state is RateState.SPACED


def test_a_lone_retry_after_makes_no_lap():
    assert in_a_lap().refuse(retry_after=60).serve().state is RateState.FREE
    site = spaced()
    gap = site.decision.gap
    assert (site.refuse(retry_after=60).serve().state, site.decision.gap) == (RateState.SPACED, gap)


def test_through_proxies_three_lone_pauses_are_obeyed():
    site = Site()
    for pause in (60, 60, 60, 0):
        assert site.serve(4).refuse(retry_after=60, is_proxied=True).pause == approx(pause)
    assert site.refuse(retry_after=60).pause == approx(60)
    assert site.serve(20).refusals_to_pause(retry_after=60, is_proxied=True) == 4


def test_another_workers_pause():
    site = Site().serve()
    site.decision = site.rate.asked_to_wait(30, site.now)
    assert (site.state, site.pause) == (RateState.PAUSED, approx(30))
    assert site.serve().state is RateState.FREE
    site.rate.leave(site.now)
    assert site.rate.asked_to_wait(30, site.now).state is RateState.LEFT


def test_another_workers_pause_does_not_use_up_our_patience():
    site = Site().serve()
    site.decision = site.rate.asked_to_wait(300, site.now)
    assert site.waited_for(is_new=False) == 100
    assert site.now > 400


def test_a_bare_503_through_a_proxy_is_the_proxys():
    assert Site().serve().refuse(20, status=503, is_proxied=True).decision == Decision()
    assert Site().serve().refusals_to_pause(status=503) == 4
    assert Site().serve().refusals_to_pause(status=503, is_proxied=True, retry_after=5) == 1


def test_refunds_are_free_in_a_pause_and_counted_where_a_limit_was_met():
    def refunds(site, **more):
        return [site.refuse(**more).decision.refund for _ in range(5)]

    assert refunds(Site().serve()) == [Refund.NONE] * 3 + [Refund.FREE] * 2
    assert refunds(in_a_lap()) == [Refund.NONE] * 3 + [Refund.FREE] * 2
    assert refunds(limited()) == [Refund.COUNTED] * 3 + [Refund.FREE] * 2
    assert refunds(limited(), is_new=False) == [Refund.COUNTED] * 4 + [Refund.FREE]


def test_another_workers_pause_ends_our_doubt():
    site = in_doubt()
    site.decision = site.rate.asked_to_wait(1, site.now)
    assert site.serve().refusals_to_pause() == 4


@pytest.mark.parametrize(("status", "first_wait"), [(429, 100), (503, 10)])
def test_each_new_request_in_a_section_that_has_served_adds_ten_seconds(status, first_wait):
    def waited_for(site, **more):
        return site.refuse(7, status=status, **more).waited_for(status=status, is_new=False)

    assert waited_for(Site().serve()) == first_wait + 70
    assert waited_for(Site().serve(), path="/same") == first_wait + 10
    assert waited_for(Site().serve(path="/find/1"), section="find") == first_wait + 70
    assert waited_for(Site().serve(path="/list/1"), section="find") == first_wait
    assert waited_for(Site()) == first_wait
    assert waited_for(Site(is_resumed=True)) == first_wait + 70


@pytest.mark.parametrize(("sections", "seconds"), [(256, 100), (257, 1800)])
def test_on_a_site_with_many_sections_all_count_as_having_served(sections, seconds):
    site = Site()
    for number in range(sections):
        site.serve(path=f"/section{number}/a")
    assert site.waited_for(section="new") == seconds


@pytest.mark.parametrize(("after", "longest"), [(0, 1800), (60, 7200)])
def test_after_the_longest_wait_the_site_is_unreachable_and_stays_paused(after, longest):
    site = Site().serve()
    site.waited_for(retry_after=after)
    assert longest <= site.decision.refused_for <= longest + after + 1
    assert (site.refuse(1200).state, site.pause) == (RateState.PAUSED, approx(300))
    assert not site.serve().decision.is_unreachable


@pytest.mark.parametrize(("after", "seconds"), [(30, 130), (120, 120), (300, 300), (3600, 3600)])
def test_a_page_that_asks_again_is_waited_for_only_if_that_fits(after, seconds):
    site = Site().serve().refuse(path="/dead", retry_after=after)
    site.waited_for(path="/dead", retry_after=after, is_new=False)
    assert after <= site.decision.refused_for <= seconds + 1
    assert limited().refuse(2, retry_after=after, is_new=False).pause == approx(min(after, 300))


@pytest.mark.parametrize(("departed", "seconds"), [(0, 110), (0.5005, 110), (1, 100)])
def test_a_run_is_ended_only_by_a_page_that_left_after_it_began(departed, seconds):
    site = Site().serve()
    site.now = 0.5
    site.refuse(path="/last")
    site.rate.served("http://site.test/slow", departed)
    assert site.waited_for(path="/last", is_new=False) == seconds


def left(**options):
    site = Site(**options).serve()
    site.waited_for(section="closed")
    return site


def test_a_site_that_is_left_gets_no_pause_and_no_refund_until_it_serves():
    site = left().refuse(1500).refuse(retry_after=9)
    assert (site.state, site.pause, site.decision.refund) == (RateState.LEFT, 0, Refund.NONE)
    assert (site.serve().state, site.refusals_to_pause()) == (RateState.FREE, 4)


def test_after_a_wait_in_vain_the_next_is_brief_unless_a_long_pause_helps():
    assert left().serve().waited_for(section="closed") == 10
    assert left().serve().refuse(50, is_new=False).state is RateState.FREE
    assert left().serve(was_refused=True).waited_for(section="closed") == 10
    assert left().serve().refuse(4).serve(was_refused=True).waited_for(section="closed") == 10
    site = left().serve().refuse(4)
    site.now += 60
    site.serve(was_refused=True).waited_for(section="closed")
    assert site.decision.refused_for == approx(120, abs=1)


@pytest.mark.parametrize(("pause", "seconds"), [(20, 100), (200, 400), (1000, 900)])
@pytest.mark.parametrize("status", [429, 503])
def test_once_waiting_has_helped_the_longest_pause_sets_the_wait(pause, seconds, status):
    def after_the_pause(**more):
        site = Site().serve().refuse(4)
        site.now += pause
        return site.serve().serve(**more)

    assert after_the_pause().waited_for(is_new=False, status=503) == 10
    site = after_the_pause(was_refused=True)
    assert site.waited_for(is_new=False, status=status) == seconds
    assert site.serve().waited_for(section="closed") == 10


def test_a_site_that_says_when_to_come_back_gets_no_long_gap():
    site = spaced().refuse(2, retry_after=300).serve()
    assert (site.state, site.decision.gap) == (RateState.SPACED, 5)


@pytest.mark.parametrize(("wait", "seconds"), [(0, 100), (500, 500), (5000, 5000)])
def test_the_users_wait_takes_the_place_of_ours(wait, seconds):
    site = Site(wait=wait).serve()
    assert (site.waited_for(), site.state) == (seconds, RateState.LEFT)
    assert site.serve().waited_for() == 10


def test_starting_afresh_forgets_all_but_the_sections():
    site = left().serve().refuse(3)
    site.decision = site.rate.start_afresh()
    assert site.refusals_to_pause() == 4
    assert site.waited_for(is_new=False) == 140
    assert spaced().rate.start_afresh().gap == 0


@pytest.mark.parametrize(
    ("path", "section"),
    [
        *[("/find/3", "find"), ("/find?q=3", "find"), ("/find/?q=a/b", "find"), ("/a/b/c", "a")],
        *[("/about/", ""), ("/about", ""), ("/", ""), ("", ""), ("/?p=1", ""), ("/a#b/c", "")],
    ],
)
def test_sections(path, section):
    assert section_of(f"https://site.test{path}") == section


@pytest.mark.parametrize("seed", range(20))
def test_any_answers_keep_the_rule_within_its_cap_and_the_sites_word(seed):
    rng = random.Random(seed)
    site = Site(longest=50)
    share = rng.random()
    for _ in range(300):
        if rng.random() < share:
            asked = rng.choice([0, 0, 3, 500])
            site.refuse(section=rng.choice([None, "closed"]), retry_after=asked)
            least = 0 if site.state is RateState.LEFT else min(asked, 50)
            assert least - 1e-6 <= site.pause <= 50 + 1e-6
        else:
            assert site.serve().state in (RateState.FREE, RateState.SPACED)
        assert 0 <= site.decision.gap <= 50
