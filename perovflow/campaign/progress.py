"""The lines that a run logs as results come in."""

import logging
import time

from perovflow.records import Calculation

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.2
FOLLOW_UPS = ("vacancy", "host", "property", "phase")


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


class Progress:
    def __init__(
        self, total: int, ended: int = 0, quantity: str = "e_form", unit: str = "eV/atom"
    ) -> None:
        self.total, self.before, self.quantity, self.unit = total, ended, quantity, unit
        self.seen: set[str] = set()
        # Results that were there when the run began say nothing of its pace.
        self.timing, self.results = False, 0
        self.began, self.printed = time.monotonic(), -QUIET_SECONDS

    @property
    def ended(self) -> int:
        return min(self.before + len(self.seen), self.total)

    def begin(self, running: int) -> None:
        self._say(running, "ended so far")
        self.timing = True

    def _say(
        self,
        running: int,
        news: str,
        best: tuple[str, float] | None = None,
        level: int = logging.INFO,
    ) -> None:
        self.printed = time.monotonic()
        parts = [f"[{self.ended}/{self.total}] {news}", f"{running} running"]
        if best:
            parts.append(f"best {best[0]} {best[1]:.3f}")
        if self.results and self.ended < self.total:
            pace = (self.printed - self.began) / self.results
            parts.append(f"about {duration(pace * (self.total - self.ended))} left")
        log.log(level, " | ".join(parts))

    def report(
        self,
        calculation: Calculation,
        running: int,
        value: float | None,
        counts: bool,
        best: tuple[str, float] | None = None,
    ) -> None:
        """`value` is its quantity's, and `counts` says whether it is one of the total."""
        self.results += self.timing and counts
        self.seen |= {calculation.id} if counts else set()
        result = calculation.state + f" ({calculation.cause})" * bool(calculation.cause)
        if value is not None:
            result = f"{self.quantity} {value:.3f} {self.unit}"
        name = calculation.formula + f", {calculation.variant}" * (calculation.kind in FOLLOW_UPS)
        news = f"{name.rstrip(', ')}: {result}"
        if calculation.state != "done":
            self._say(running, news, best, logging.WARNING)
        elif time.monotonic() - self.printed > QUIET_SECONDS or self.ended == self.total:
            self._say(running, news, best)
