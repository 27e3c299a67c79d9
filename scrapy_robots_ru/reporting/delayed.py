"""The time that a site's Crawl-delay needs for a number of requests."""

from dataclasses import dataclass

from ..origins.origin import Origin
from ..rules.text import excerpt
from .waiting import duration


@dataclass(slots=True)
class DelayedSite:
    """The requests of origins that share one pace, and so wait for each other."""

    first_origin: str
    requests: int = 0
    longest_delay: float = 0
    all_delays: float = 0  # one for each request
    has_other_origins: bool = False

    def add(self, origin: Origin, requests: int) -> None:
        self.requests += requests
        self.longest_delay = max(self.longest_delay, origin.delay)
        self.all_delays += requests * origin.delay
        if origin.name != self.first_origin:
            self.has_other_origins = True

    @property
    def seconds(self) -> float:
        """The least time from the first request to the last."""
        return self.all_delays - self.longest_delay

    def __str__(self) -> str:
        name = excerpt(self.first_origin)
        if self.has_other_origins:
            name += " and its other names"
        time = duration(self.seconds)
        return f"{name} ({time} for {self.requests} requests, {self.longest_delay:g} s apart)"
