"""Picks the next candidates of any space. All that it knows can be rebuilt from the store."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from perovflow.campaign.selection.history import History, Pick, Result
from perovflow.campaign.spaces.base import Space
from perovflow.engines.choice import potential_of
from perovflow.engines.dft import Dft
from perovflow.properties.hull_height import HULL_HEIGHT
from perovflow.properties.of_the_cell import FORMATION_ENERGY
from perovflow.records import FAILURES, OPEN, scale_key
from perovflow.thermo import heights
from perovflow.thermo.heights import Row

if TYPE_CHECKING:
    from perovflow.campaign.selection.advice import Advice

# The fields of a stored calculation that `Picker.learn` reads.
FIELDS = [
    *heights.FIELDS,
    *("setup", "energy", "atoms", "properties", "created"),
    *("derivations", "configuration", "excluded"),
]
# Candidates scored per fit: few enough to keep up with a potential; DFT is worth ten times as many.
POOL = 2500
# One fit yields this share of the picks made so far, which keeps the cost per pick flat.
BATCH_SHARE = 0.04


class Picker:
    def __init__(self, space: Space[Any], with_potential: bool = True) -> None:
        self.space, self.campaign, self.setup = space, space.campaign, space.study.setup
        self.histories: dict[str, History] = defaultdict(History)
        self.sources: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)  # name, group
        self.taken: set[Any] = set()
        self._taken_of = Counter[str]()
        self.finds: dict[str, float] = {}  # still expected, in each group
        self._barred: set[str] = set()
        self._ready: deque[Pick] = deque()
        self._advice: dict[str, Advice] = {}
        derived_later = (FORMATION_ENERGY, HULL_HEIGHT)
        self._awaited = [p.name for p in self.campaign.properties if p not in derived_later]
        # A potential on a scale of its own would cost as many references as it saves.
        engine, self.potential = self.campaign.engine, None
        first = isinstance(engine, Dft) and engine.prerelax and space.shortlists and with_potential
        if first and self.campaign.picks.shortlist and potential_of(engine).scale != "own":
            self.potential = potential_of(engine)
        self._potential_key = self.potential and self.potential.scale_key
        self.by_potential: dict[Any, float] = {}  # infinite where it gave no formation energy
        self.shortlisted: set[str] = set()  # the ids of those that it has yet to finish
        self._latest = {"candidate": "", "shortlist": ""}  # when one was last recorded

    def learn(self, rows: Iterable[Row]) -> None:
        """Takes in stored calculations, new or changed. Those of other setups are sources."""
        for row in rows:
            member = None if row["kind"] == "verification" else self.space.member(row)
            if member is None or row["excluded"]:
                continue
            if row["state"] in ("waiting", "cancelled") and self.space.key(member) is None:
                continue  # it has left the space, and will not be computed
            if row["setup"] == self.setup:
                self._learn_own(row, member)
            elif scale_key(row["scheme_id"], row["scale"]) == self._potential_key:
                self._learn_shortlisted(row, member)
            elif row["e_form"] is not None or row["energy"] is not None:
                self._as_source(row, member)

    def _as_source(self, row: Row, member: Any) -> None:
        name, values = self.space.source(row)
        result = Result((row["created"], row["id"]), member, values)
        self.sources[name, self.space.group(member)][row["id"]] = result

    def _learn_own(self, row: Row, member: Any) -> None:
        history, name = self.histories[self.space.group(member)], row["id"]
        if is_candidate := row["kind"] == "candidate":
            self._take(member)
            self._latest["candidate"] = max(self._latest["candidate"], row["created"])
        for table in (history.pending, history.failed, history.results):
            table.pop(name, None)
        lacks = is_candidate and any(each not in row["properties"] for each in self._awaited)
        if row["e_form"] is not None and not lacks:
            values = row["properties"] | {"e_form": row["e_form"]}
            history.results[name] = Result((row["created"], name), member, values)
            if len(self.space.groups) > 1:  # each group learns from the others
                self._as_source(row, member)
            return
        causes = (dict(each)["cause"] for each in (row.get("derivations") or {}).values())
        lost = row["state"] in (*FAILURES, "not_perovskite") or any(causes)
        (history.failed if lost else history.pending)[name] = member

    def _learn_shortlisted(self, row: Row, member: Any) -> None:
        self.shortlisted.discard(row["id"])
        if row["kind"] == "shortlist":
            self._latest["shortlist"] = max(self._latest["shortlist"], row["created"])
            self.shortlisted |= {row["id"]} if row["state"] in (*OPEN, "cancelled") else set()
        if row["state"] not in (*OPEN, "cancelled"):
            self.by_potential[member] = np.inf if row["e_form"] is None else row["e_form"]

    def _take(self, member: Any) -> None:
        if member not in self.taken:
            self.taken.add(member)
            self._taken_of[self.space.group(member)] += 1
            self.space.take(member)

    def bar(self, symbols: set[str]) -> None:
        """No compound of these elements is picked from now on."""
        if symbols - self._barred:
            self._barred |= symbols
            self.space.bar(symbols)
            self._ready.clear()

    @property
    def left(self) -> int:
        return sum(map(self.space.left, self.space.groups))

    @property
    def left_to_find(self) -> float | None:
        return max(self.finds.values()) if len(self.finds) == len(self.space.groups) else None

    def source_statements(self) -> list[str] | None:
        """Whether each source's transfer holds; None before the first pick of this run."""
        said = [advice.source_statements() for advice in self._advice.values()]
        return [line for lines in said for line in lines] if said else None

    def _turn(self) -> str | None:
        """Each group has its share of the budget in turn; what is over goes to the least tried."""
        budget, groups, taken = self.campaign.budget, self.space.groups, self._taken_of
        share, enough = (budget.calculations or 0) / len(groups), budget.left_to_find or 0
        going = [g for g in groups if self.space.left(g) and self.finds.get(g, np.inf) >= enough]
        due = [group for group in going if taken[group] < share]
        return due[0] if due else min(going, key=taken.__getitem__, default=None)

    def _advised(self, group: str) -> "Advice":
        from perovflow.campaign.selection.advice import Advice

        if group not in self._advice:
            self._advice[group] = Advice(self.space, group, self.histories[group])
        self._advice[group].learn_sources(self.sources)
        return self._advice[group]

    def _pool(self, size: int = 0) -> tuple[int, np.random.Generator]:
        size = size or POOL * (10 if self.campaign.engine.origin == "dft" else 1)
        return size, np.random.default_rng([self.campaign.seed, len(self.taken)])

    def shortlist(self, count: int) -> list[Any]:
        """What the potential is to try before the next `count` picks; nothing if it just has."""
        fresh = self._latest["shortlist"] > self._latest["candidate"]
        if not self.potential or self._ready or fresh or self.left <= count:
            return []
        if (group := self._turn()) is None:
            return []
        wanted = self._advised(group).shortlist(self.by_potential, count, *self._pool())
        unknown = [m for m in wanted if self.potential.problems(self.space.compound(m)[0])]
        self.by_potential |= dict.fromkeys(unknown, np.inf)
        return [member for member in wanted if member not in unknown]

    def pick(self, count: int, pool: int = 0, accept: Callable[[Pick], bool] = bool) -> list[Pick]:
        """Up to `count` picks, as far as the first that `accept` refuses."""
        picks: list[Pick] = []
        while len(picks) < count:
            if not self._ready and (group := self._turn()) is not None:
                self._choose(group, count - len(picks), picks, pool)
            if self._turn() is None or not self._ready or not accept(self._ready[0]):
                break
            picks.append(self._ready.popleft())
            self._take(picks[-1].member)
        return picks

    def _choose(self, group: str, count: int, picked: list[Pick], pool: int) -> None:
        batch = max(count, int(BATCH_SHARE * len(self.taken))) if len(self.space.groups) == 1 else 1
        own = [pick.member for pick in picked if self.space.group(pick.member) == group]
        tried = self.by_potential if self.potential else {}
        picks, finds = self._advised(group).choose(tried, own, batch, *self._pool(pool))
        self._ready.extend(picks)
        if finds is not None:
            self.finds[group] = finds
