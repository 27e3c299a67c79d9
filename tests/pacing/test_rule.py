"""The rate rule by itself: answers in, decisions out."""

import pickle
import random

import pytest

from scrapy_robots_ru.pacing.rate import Decision, Rate, RateState, Refund, Refusal, section_of

approx = pytest.approx

LATENCY = 0.001


class Site:
    """Answers the rule's requests one at a time, each as soon as the last decision lets it go."""

    def __init__(self, longest=300):
        self.rate = Rate(longest)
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

    def serve(self, times=1, path=None):
        for _ in range(times):
            self.decision = self.rate.served(*self.depart(path))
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

    def lap(self, pages, seconds):
        """A whole lap of so many pages and seconds."""
        end = self.now - LATENCY + seconds
        self.serve(pages - 1).refusals_to_pause()
        assert self.decision.paused_until <= end
        self.now = end - self.decision.gap
        return self.serve()


def in_a_lap(**options):
    return Site(**options).serve().refuse(4).serve()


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


def test_a_pause_is_half_the_time_paused_so_far_within_bounds():
    site = Site(longest=10).serve().refuse(4)
    began = site.now
    assert site.pause == approx(0.2)
    site.refuse(6)
    assert site.pause == approx((site.now - began) / 2)
    assert site.refuse(10).pause == approx(10)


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


def test_a_pause_for_a_section_that_has_never_served_makes_no_lap():
    site = Site().serve()
    thresholds = []
    for _ in range(5):
        thresholds.append(site.refusals_to_pause(section="closed"))
        assert (site.serve().state, site.decision.gap) == (RateState.FREE, 0)
    assert thresholds == [4, 16, 64, 256, 256]


def test_a_requests_sixth_refusal_pauses_by_itself_and_makes_no_lap():
    assert Site().serve().refuse(refunds=4).state is RateState.FREE
    site = in_a_lap().refuse(refunds=5)
    assert (site.state, site.pause) == (RateState.PAUSED, approx(0.2))
    assert (site.serve().state, site.decision.gap) == (RateState.FREE, 0)


def test_requests_to_one_url_are_told_apart_by_their_bodies():
    site = Site().serve().refuse(path="/api", body_hash=1)
    assert not is_waited_for(site, path="/api", body_hash=2, is_first=False)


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
    assert Site().refuse(retry_after=40).refuse().pause == approx(20, abs=0.01)
    assert Site().refuse(retry_after=40).refuse(retry_after=1).pause == approx(20, abs=0.01)


def test_a_pause_whose_run_was_broken_by_a_slow_page_still_makes_a_lap():
    site = Site().serve().refuse(3)
    departed = site.now
    site.refuse()
    site.rate.served("http://site.test/slow", departed)
    assert site.serve().lap(pages=10, seconds=10).state is RateState.SPACED


def test_a_page_ends_a_run_whose_score_is_paid():
    site = Site().serve().refuse(path="/last")
    for _ in range(4):
        site.rate.served("http://site.test/slow", -1)
    assert not is_waited_for(site.serve(), path="/last", is_first=False)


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
    site.rate.leave()
    assert site.rate.asked_to_wait(30, site.now).state is RateState.LEFT


def test_a_bare_503_may_be_a_broken_page_or_a_proxy():
    site = Site().serve()
    assert site.refuse(is_vague=True).decision.refund is Refund.NONE
    assert site.refuse(is_vague=True).decision.refund is Refund.COUNTED
    assert site.refuse(20, is_vague=True, is_first=False).decision == Decision()
    assert site.refuse(20, is_vague=True, is_proxied=True).decision == Decision()
    assert site.refusals_to_pause(is_vague=True) == 2
    assert in_a_lap().refusals_to_pause(is_vague=True, is_first=False) == 4


def test_only_a_probes_refund_is_free():
    site = Site().serve()
    refunds = [site.refuse().decision.refund for _ in range(5)]
    assert refunds == [*[Refund.COUNTED] * 4, Refund.FREE]
    assert site.rate.refused(Refusal("http://site.test/a", 0, site.now)).refund is Refund.COUNTED
    assert site.serve().refuse().decision.refund is Refund.COUNTED


def test_another_workers_pause_ends_our_doubt():
    site = Site().serve().refuse(4, section="closed").serve()
    site.decision = site.rate.asked_to_wait(1, site.now)
    assert site.serve().refusals_to_pause() == 4


@pytest.mark.parametrize(
    ("pages", "more", "patience"), [(0, {}, 100), (1, {}, 1800), (1, {"retry_after": 5}, 7200)]
)
def test_patience_with_a_ban_ends_and_the_site_stays_paused(pages, more, patience):
    site = Site().serve(pages)
    site.refuse_until(lambda decision: decision.is_patience_over, **more)
    assert patience <= site.decision.refused_for < min(1.5 * patience, patience + 301)
    assert site.refuse(1200, **more).state is RateState.PAUSED
    assert not site.serve().decision.is_patience_over


def test_a_long_patience_lasts_sixteen_refusals():
    site = Site().serve().refuse(4)
    site.now += 10_000
    assert site.refuse_until(lambda decision: decision.is_patience_over) == 12


def is_waited_for(site, **more):
    """Whether the site is still paused after ten minutes of such refusals."""
    end = site.now + 600
    site.refuse_until(lambda decision: site.now > end or decision.state is RateState.LEFT, **more)
    return site.state is RateState.PAUSED and not site.decision.is_patience_over


def test_which_runs_are_site_wide():
    assert is_waited_for(Site().serve(path="/find/1"), section="find")
    assert not is_waited_for(Site().serve(path="/list/1"), section="find")
    assert not is_waited_for(Site().serve().refuse(3), section="closed")
    assert is_waited_for(Site().serve().refuse(4), section="closed")
    assert is_waited_for(Site().serve().refuse(path="/next"), path="/next", is_first=False)
    assert not is_waited_for(Site().serve(), is_first=False)
    assert is_waited_for(in_a_lap(), is_first=False)


@pytest.mark.parametrize(("sections", "expected"), [(16, False), (17, True)])
def test_on_a_site_with_many_sections_all_count_as_having_served(sections, expected):
    site = Site()
    for number in range(sections):
        site.serve(path=f"/section{number}/a")
    assert is_waited_for(site, section="new") is expected


@pytest.mark.parametrize(("departed", "expected"), [(0, True), (1, False)])
def test_a_run_is_ended_only_by_a_page_that_left_after_it_began(departed, expected):
    site = Site().serve()
    site.now = 0.5
    site.refuse(path="/last")
    site.rate.served("http://site.test/slow", departed)
    assert is_waited_for(site, path="/last", is_first=False) is expected


def test_closed_urls_are_left_to_scrapy_and_never_given_up():
    site = Site().serve()
    site.refuse_until(lambda decision: decision.state is RateState.LEFT, section="closed")
    assert (100 <= site.now < 151, site.pause) == (True, 0)
    site.refuse(1500, section="closed")
    assert (site.state, site.pause, site.decision.refund) == (RateState.LEFT, 0, Refund.NONE)
    assert not site.decision.given_up
    assert site.refuse(section="closed", retry_after=9).pause == approx(9)
    assert site.state is RateState.LEFT
    assert (site.serve().state, site.refusals_to_pause()) == (RateState.FREE, 4)


def test_a_site_that_was_left_for_its_retries_is_paused_again_by_new_refusals():
    site = Site().serve()
    site.refuse_until(lambda decision: decision.state is RateState.LEFT, is_first=False)
    assert (site.refusals_to_pause(), site.pause > 50) == (4, True)
    assert is_waited_for(site)


def test_a_ban_that_is_left_is_given_up_at_a_thousand_different_requests():
    site = spaced().refuse(29).refuse(section="find")
    site.decision = site.rate.leave()
    assert (site.state, site.pause, site.decision.gap) == (RateState.LEFT, 0, 0)
    assert not site.refuse(2000, "/again").decision.given_up
    assert site.refuse_until(lambda decision: decision.given_up) == 969
    assert (site.decision.given_up, site.pause) == ({"", "find"}, 0)
    assert (site.serve().state, site.decision.given_up) == (RateState.FREE, set())


def test_a_ban_that_is_left_is_given_up_when_it_has_asked_for_two_hours():
    site = Site().refuse(retry_after=60)
    site.decision = site.rate.leave()
    assert site.refuse_until(lambda decision: decision.given_up, retry_after=60) == 120
    assert not site.refuse().decision.given_up


def test_starting_afresh_forgets_all_but_the_sections():
    site = spaced().refuse(4, section="closed").serve().refuse(3, "/next")
    site.decision = site.rate.start_afresh()
    assert site.refusals_to_pause(path="/next") == 4
    assert is_waited_for(site)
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
            assert min(asked, 50) - 1e-6 <= site.pause <= 50 + 1e-6
        else:
            assert site.serve().state in (RateState.FREE, RateState.SPACED)
        assert 0 <= site.decision.gap <= 50
