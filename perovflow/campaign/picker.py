"""Picks the next candidates. All that it knows can be rebuilt from the store."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.space import Numbers, Space
from perovflow.records import Prediction
from perovflow.thermo.references import shipped_energy

# The fields of a stored calculation that `Picker.learn` reads.
FIELDS = [
    "id",
    "kind",
    "setup",
    "scheme_id",
    "state",
    "sites",
    "e_form",
    "energy",
    "atoms",
    "scale",
]
POOL = 10_000  # candidates scored per fit
TRAINING_ROWS = 800
# One fit yields this share of the picks made so far, which keeps the cost per pick flat.
BATCH_SHARE = 0.04


@dataclass(frozen=True)
class Pick:
    perovskite: Perovskite
    prediction: Prediction | None


def _rough_formation(perovskite: Perovskite, energy_per_atom: float) -> float:
    cations = sum(float(x) * (shipped_energy(e, "mp") or 0) for e, x in perovskite.a + perovskite.b)
    return energy_per_atom - cations / 5


class Picker:
    def __init__(self, space: Space, passed: NDArray[np.bool_], setup: str, seed: int) -> None:
        self.space, self.setup, self.seed = space, setup, seed
        self.free = passed.copy()
        self.left = int(passed.sum())
        self.taken: set[Perovskite] = set()
        # Running or failed: nothing more is to be learnt by picking their close neighbours.
        self.unanswered: dict[str, Perovskite] = {}
        self.results: dict[str, tuple[float, int, Perovskite]] = {}
        self.tasks = {"": 0}
        self.barred: set[str] = set()
        self.ready: deque[tuple[int, Prediction | None]] = deque()

    def learn(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Takes in stored calculations, new or changed. Those of other setups are other tasks."""
        for row in rows:
            if not row["sites"]:
                continue
            perovskite = Perovskite.of(row["sites"]["A"], row["sites"]["B"])
            ours = row["setup"] == self.setup
            if ours and row["kind"] == "candidate" and perovskite not in self.taken:
                self.taken.add(perovskite)
                self._remove(self.space.number(perovskite))
            value, task = row["e_form"], "" if ours else f"{row['scheme_id']} {row['scale']}"
            if value is None and not ours and row["energy"] is not None:
                # Without references of its own. What the wrong ones add is linear in the shares.
                value, task = (
                    _rough_formation(perovskite, row["energy"] / row["atoms"]),
                    f"{task} raw",
                )
            if value is not None:
                self.results[row["id"]] = (
                    value,
                    self.tasks.setdefault(task, len(self.tasks)),
                    perovskite,
                )
                self.unanswered.pop(row["id"], None)
            elif ours:
                self.unanswered[row["id"]] = perovskite

    def _remove(self, number: int | None) -> None:
        if number is not None and self.free[number]:
            self.free[number] = False
            self.left -= 1

    def bar(self, symbols: set[str]) -> None:
        """No compound of these elements is picked from now on."""
        if symbols - self.barred:
            self.barred |= symbols
            self.free &= ~self.space.containing(symbols)
            self.left = int(self.free.sum())
            self.ready.clear()

    def pick(self, count: int) -> list[Pick]:
        picks: list[Pick] = []
        while len(picks) < count and self.left:
            if not self.ready:
                batch = max(count - len(picks), int(BATCH_SHARE * len(self.taken)))
                self.ready.extend(self._choose(batch, [pick.perovskite for pick in picks]))
            number, prediction = self.ready.popleft()
            self._remove(number)
            picks.append(Pick(self.space[number], prediction))
        return picks

    def _training(self, random: np.random.Generator) -> list[tuple[float, int, Perovskite]]:
        """Every result; or, of many, the lowest and a sample. This setup's own come first."""
        ranked = [self.results[key] for key in sorted(self.results)]
        order = np.lexsort(([row[0] for row in ranked], [row[1] > 0 for row in ranked]))
        lowest, others = order[: TRAINING_ROWS // 2], order[TRAINING_ROWS // 2 :]
        kept = np.append(lowest, random.permutation(others)[: TRAINING_ROWS // 2])
        return sorted((ranked[k] for k in random.permutation(kept)), key=lambda row: row[1] > 0)

    def _pool(self, lowest: list[Perovskite], random: np.random.Generator) -> Numbers:
        """All that are left; or, of many, a sample and those sharing a site with the lowest."""
        if self.left <= POOL:
            return np.flatnonzero(self.free)
        width = self.space.b.size
        if self.left < 20 * POOL or self.left < self.space.size / 50:
            drawn = [random.choice(np.flatnonzero(self.free), POOL, replace=False)]
        else:
            drawn = [random.integers(self.space.size, size=POOL * self.space.size // self.left)]
        for number in (n for p in lowest if (n := self.space.number(p)) is not None):
            a, b = divmod(number, width)
            drawn.append(a * width + random.choice(width, min(width, 500), replace=False))
            drawn.append(
                b
                + width
                * random.choice(self.space.a.size, min(self.space.a.size, 500), replace=False)
            )
        pool = np.unique(np.concatenate(drawn))
        return pool[self.free[pool]]

    def _choose(self, count: int, picked: list[Perovskite]) -> list[tuple[int, Prediction | None]]:
        from perovflow.learning.acquisition import MAX_ASSUMED, SHORT_LIST, choose
        from perovflow.learning.features import descriptors
        from perovflow.learning.gp import GaussianProcess, Inputs, Posterior, one_thread

        random = np.random.default_rng([self.seed, len(self.taken) + len(picked)])
        rows = self._training(random)
        own = sorted((row for row in rows if row[1] == 0), key=lambda row: row[0])
        pool = self._pool([row[2] for row in own[:SHORT_LIST]], random)
        pending = [*self.unanswered.values(), *picked][-4 * MAX_ASSUMED :]
        if not rows and not pending:
            return [(int(random.choice(pool)), None)]
        known = Compositions.of([row[2] for row in rows] + pending)
        everything = Compositions.stack([known, self.space.compositions(pool)])
        tasks = np.zeros(len(everything), dtype=np.int64)
        tasks[: len(rows)] = [row[1] for row in rows]
        inputs = Inputs.of(everything.shares, descriptors(everything), tasks)
        with one_thread():
            process = GaussianProcess(inputs[: len(rows)], np.array([row[0] for row in rows]))
            posterior = Posterior(process, inputs[len(rows) :])
            mean, std = posterior.mean, posterior.std
            chosen = choose(
                posterior, np.array([row[0] for row in own]), range(len(pending)), count
            )
        return [
            (
                int(pool[k - len(pending)]),
                Prediction(mean=mean[k], std=std[k]) if len(own) > 2 else None,
            )
            for k in chosen
        ]
