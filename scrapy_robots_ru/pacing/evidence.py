"""Whether a site's refusals point to a limit on its rate.

Flaky backends, banned proxies and closed sections refuse too, and slowing down cures none of them.
"""

from dataclasses import dataclass

# Each refusal adds 1 to a debt, and each page pays some of it off. At the threshold we slow down.
THRESHOLD, PAYOFF = 4.0, 0.25  # so under one refusal in five, nothing slows
# Two refusals close together lengthen a gap. After a long pause one does, until a gap runs away.
GAP_THRESHOLD, LONG_PAUSE = 1.5, 2.5
REPEAT = 3.0  # for one URL twice in a row, while in little doubt: a paginated crawl has no other
# Each slowdown that did not help doubles the threshold, and pages then pay off more.
MOST_DOUBT, DOUBTING_PAYOFF = 5, 1.0
LONG_RUN = 8  # so many refusals with no page between them are not chance
# A control asks again for a page that was served. If it is served, only some URLs refuse.
CONTROL_AFTER = 60.0  # seconds of pauses; twice as long after each control that is refused
STEADY = 3.0  # seconds of refusals; sooner, a quick limit would let the control through
CONTROL_DOUBT = 3
REFUSED_CONTROLS = 3  # in a row; they undo one that was served


@dataclass(slots=True)
class Evidence:
    _debt: float = 0
    _doubt: int = 0
    _last_url: str = ""
    _waited: float = 0
    _was_long: bool = False  # the last pause
    _control_after: float = CONTROL_AFTER
    _refused_controls: int = 0
    _was_control_served: bool = False  # the next answer tells whether a limit had just ended
    run: int = 0  # refusals since the last page
    has_refused_control: bool = False
    is_noisy: bool = False  # a gap has grown without ending the refusals
    has_closed_urls: bool = False  # a control was served between two refusals
    is_site_wide: bool = False  # a control was refused, and no page has come since

    def served(self, is_slowed: bool) -> None:
        payoff = DOUBTING_PAYOFF if self._doubt and not is_slowed else PAYOFF
        self._debt = max(self._debt - payoff, 0)
        self.run, self._last_url = 0, ""
        self.is_site_wide = self._was_control_served = False

    def refused(self, url: str) -> bool:
        """Count a refusal. True if the last answer was a refusal of the same URL."""
        if self._was_control_served:
            self.has_closed_urls, self._was_control_served = True, False
            self._doubt = max(self._doubt, CONTROL_DOUBT)
        is_repeat, self._last_url = url == self._last_url, url
        self._debt += REPEAT if is_repeat and self._doubt < 2 else 1
        self.run += 1
        return is_repeat

    @property
    def is_one_of_several(self) -> bool:
        """Whether the last refusal came close after another."""
        return self._debt > 1

    def is_enough(self, has_gap: bool) -> bool:
        """Whether to slow down, or further down."""
        if has_gap:
            return self._debt >= (1 if self._was_long and not self.is_noisy else GAP_THRESHOLD)
        return self._debt >= THRESHOLD * 2.0**self._doubt

    def acted_on(self, paused_for: float) -> None:
        """A gap was learned from the debt, which is thereby paid."""
        self._debt, self._was_long = 0, paused_for >= LONG_PAUSE
        if self.run >= LONG_RUN:  # this slowdown will count as one that was needed
            self._doubt = max(self._doubt - 1, 0)

    def ended(self) -> None:
        """A gap has shrunk to nothing, or was dropped. The next will take more to convince us."""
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
        self.has_refused_control |= is_refused
        if not self.has_closed_urls:
            self._control_after, self.is_site_wide = 2 * self._waited, is_refused
        if not is_refused:
            self._debt, self._was_control_served = 0, True
        elif self.has_closed_urls and self._refused_controls >= REFUSED_CONTROLS:
            self.has_closed_urls, self._waited, self._control_after = False, 0, CONTROL_AFTER
