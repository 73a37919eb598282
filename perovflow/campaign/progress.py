"""The lines that a run logs as results come in."""

import logging
import time

from perovflow.records import Calculation

log = logging.getLogger(__name__)

QUIET_SECONDS = 0.2


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


class Progress:
    def __init__(self, total: int, ended: int = 0, best: Calculation | None = None) -> None:
        self.total, self.before, self.best = total, ended, best
        self.seen: set[str] = set()
        self.results = 0
        self.began, self.printed = time.monotonic(), -QUIET_SECONDS

    def report(self, calculation: Calculation, running: int) -> None:
        self.results += 1
        if calculation.kind != "reference":
            self.seen.add(calculation.id)
        e_form = calculation.e_form
        if e_form is not None and (self.best is None or e_form < (self.best.e_form or 0)):
            self.best = calculation
        ended, clock = min(self.before + len(self.seen), self.total), time.monotonic()
        good = calculation.state == "done"
        if good and clock - self.printed < QUIET_SECONDS and ended < self.total:
            return
        self.printed = clock
        result = (
            f"{e_form:.3f} eV/atom"
            if e_form is not None
            else f"{calculation.state} {calculation.cause}".strip()
        )
        parts = [f"[{ended}/{self.total}] {calculation.formula}: {result}", f"{running} running"]
        if self.best:
            parts.append(f"best {self.best.formula} {self.best.e_form:.3f}")
        if self.seen and ended < self.total:
            pace = (clock - self.began) / self.results
            parts.append(f"about {duration(pace * (self.total - ended))} left")
        log.log(logging.INFO if good else logging.WARNING, " | ".join(parts))
