"""Whether a site's refusals point to a limit on its rate.

Flaky backends, banned proxies and closed sections refuse too, and slowing down cures none of them.
"""

# Each refusal adds 1 to a debt, and each page pays some of it off. At the threshold we slow down.
THRESHOLD, PAYOFF = 4.0, 0.25  # so under one refusal in five, nothing slows
# Any refusal lengthens a gap, until that has once run away. Then it takes two close together.
NOISY_THRESHOLD = 1.5
REPEAT = 3.0  # for one URL twice in a row: a paginated crawl has no other to ask for
# Each slowdown that did not help doubles the threshold, and pages then pay off more.
MOST_DOUBT, DOUBTING_PAYOFF = 5, 1.0
LONG_RUN = 8  # so many refusals with no page between them are not chance
# A control asks again for a page that was served. If it is served, only some URLs refuse.
CONTROL_AFTER = 60.0  # seconds of pauses; twice as long after each control that is refused
STEADY = 3.0  # seconds of refusals; sooner, a quick limit would let the control through
CONTROL_DOUBT = 3
REFUSED_CONTROLS = 3  # in a row; they undo one that was served


class Evidence:
    __slots__ = (
        *("_control_after", "_debt", "_doubt", "_last_url", "_refused_controls", "_waited"),
        *("has_closed_urls", "is_noisy", "is_site_wide", "run"),
    )

    def __init__(self) -> None:
        self._debt = 0.0
        self._doubt = 0
        self._last_url = ""
        self._waited = 0.0
        self._control_after = CONTROL_AFTER
        self._refused_controls = 0
        self.run = 0  # refusals since the last page
        self.is_noisy = False  # a gap has grown without ending the refusals
        self.has_closed_urls = False  # a control was served
        self.is_site_wide = False  # a control was refused, and no page has come since

    def served(self, is_slowed: bool) -> None:
        payoff = DOUBTING_PAYOFF if self._doubt and not is_slowed else PAYOFF
        self._debt = max(self._debt - payoff, 0)
        self.run, self._last_url, self.is_site_wide = 0, "", False

    def refused(self, url: str) -> bool:
        """Count a refusal. True if the last answer was a refusal of the same URL."""
        is_repeat, self._last_url = url == self._last_url, url
        self._debt += REPEAT if is_repeat else 1
        self.run += 1
        return is_repeat

    def is_enough(self, has_gap: bool) -> bool:
        """Whether to slow down, or further down."""
        if has_gap:
            return self._debt >= (NOISY_THRESHOLD if self.is_noisy else 1)
        return self._debt >= THRESHOLD * 2.0**self._doubt

    def acted_on(self) -> None:
        """A gap was learned from the debt, which is thereby paid."""
        self._debt = 0
        if self.run >= LONG_RUN:  # this slowdown will count as one that was needed
            self._doubt = max(self._doubt - 1, 0)

    def ended(self, has_run_away: bool) -> None:
        """A gap has shrunk to nothing, or was dropped. The next will take more to convince us."""
        self.is_noisy |= has_run_away
        self._debt, self._doubt = 0, min(self._doubt + 1, MOST_DOUBT)

    def wants_control(self, paused: float, refused_for: float) -> bool:
        """Add `paused` seconds to what the site has cost, and say whether a control is due."""
        self._waited += paused
        if self.has_closed_urls:
            return self.is_enough(has_gap=False) or refused_for >= CONTROL_AFTER
        is_steady = (self.run >= LONG_RUN and refused_for >= STEADY) or refused_for >= CONTROL_AFTER
        return is_steady and self._waited >= self._control_after

    def controlled(self, is_refused: bool) -> None:
        self._refused_controls = self._refused_controls + 1 if is_refused else 0
        if not is_refused:
            self._debt, self._doubt = 0, max(self._doubt, CONTROL_DOUBT)
            self.has_closed_urls, self.is_site_wide = True, False
        elif not self.has_closed_urls:
            self._control_after, self.is_site_wide = 2 * self._waited, True
        elif self._refused_controls >= REFUSED_CONTROLS:
            self.has_closed_urls, self._waited, self._control_after = False, 0, CONTROL_AFTER
