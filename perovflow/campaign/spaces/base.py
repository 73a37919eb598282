"""What every space is. The loop and the picker know spaces through this class alone."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from perovflow.campaign.file.schema import Common
from perovflow.chemistry.composition import Compositions
from perovflow.properties.base import Counts
from perovflow.records import Calculation, Kind, Start
from perovflow.stores.database import Database
from perovflow.thermo.heights import ResultHull, Row
from perovflow.thermo.hull import Floats
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import Recipe
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study

if TYPE_CHECKING:
    from perovflow.learning.dataset import Dataset
    from perovflow.learning.surrogate import Describer

Member = TypeVar("Member", bound=Hashable)
Keys = NDArray[np.int64]
Inputs = tuple[Compositions | None, Floats]  # what the surrogate is shown of some members


class Sample(NamedTuple):
    """The untried members that one fit of the surrogate scores."""

    keys: Keys
    weight: float  # how many untried members each stands for; 0 if it is no fair sample
    more: Keys = np.zeros(0, dtype=np.int64)  # promising ones that it may have missed


class Space(ABC, Generic[Member]):
    """Its members fall into groups, each with a surrogate and a share of the budget of its own.

    Within a group, each member has a whole number as its key.
    """

    campaign: Common
    study: Study
    candidates: int
    atoms: tuple[int, int]  # of the smallest and the largest cell
    example: Start
    groups: Sequence[str] = ("",)
    also_learnt: tuple[str, ...] = ()  # quantities that are predicted beside the goal's
    fewest_in_source = 1  # results, for those of other settings to be learnt from
    shortlists = False  # whether a potential can try its members before DFT does
    has_prior = False  # whether predictions mean anything before there are results
    hull: ResultHull | None = None

    # Counting

    @abstractmethod
    def __str__(self) -> str:
        """Its size, in words."""

    def check(self) -> None:
        """Raises whatever else can be known before a run, at a cost that `suggest` need not pay."""

    @property
    def remarks(self) -> dict[str, str]:
        """Further lines for `check`, by their headings."""
        return {}

    @abstractmethod
    def examples(self, count: int) -> list[Member]:
        """So many members, the same each time, by which to estimate costs."""

    @abstractmethod
    def compound(self, member: Member) -> tuple[Counts, int]:
        """Its composition, and the atoms in its cell."""

    # Sampling

    @abstractmethod
    def member(self, row: Row) -> Member | None:
        """What a stored calculation is of, whether or not the space still offers that."""

    @abstractmethod
    def key(self, member: Member) -> int | None:
        """None if it is no candidate."""

    def group(self, member: Member) -> str:
        return ""

    @abstractmethod
    def take(self, member: Member) -> None:
        """It is not sampled again."""

    @abstractmethod
    def bar(self, symbols: set[str]) -> None:
        """No member with any of these elements is sampled from now on."""

    @abstractmethod
    def left(self, group: str) -> int: ...

    @abstractmethod
    def sample(
        self, group: str, best: Sequence[Member], size: int, random: np.random.Generator
    ) -> Sample:
        """Of about `size` members. `best` are the group's best results so far."""

    def untried(self, keys: list[int]) -> Keys:
        """Those of these keys that may still be picked."""
        return np.array(keys, dtype=np.int64)

    @abstractmethod
    def members(self, group: str, keys: Keys) -> list[Member]:
        """Those of the latest sample."""

    # Describing

    @abstractmethod
    def label(self, member: Member) -> tuple[str, str]:
        """Its formula, and its name among those of that formula."""

    @abstractmethod
    def inputs(self, members: Sequence[Member]) -> Inputs: ...

    @abstractmethod
    def inputs_at(self, keys: Keys) -> Inputs:
        """The same, for members of the latest sample, however many."""

    @abstractmethod
    def dataset(self, name: str, members: list[Member], heading: str, values: Floats) -> "Dataset":
        """Results as a table, for the surrogate to learn from as a source."""

    @abstractmethod
    def describer(self, sources: list["Dataset"]) -> "Describer": ...

    # Computing

    @abstractmethod
    def calculation(self, member: Member, study: Study, kind: Kind) -> Calculation: ...

    def learn(self, rows: Sequence[Row], database: Database | None = None) -> None:
        """Takes in stored calculations. With a database, it records there what it has gathered."""

    def begin(self, runner: Runner) -> None:
        """Asks for what must be computed before any member can be."""

    @property
    def ready(self) -> bool:
        return True

    def settled(self, ended: list[Calculation], runner: Runner) -> list[Calculation]:
        """Takes in those that have just ended. Returns them, with any others that they changed."""
        return ended

    def close(self, best: list[Calculation], runner: Runner) -> None:
        """Asks for what is wanted once nothing more is picked, given each group's best."""

    def for_estimates(self, study: Study) -> Study:
        """The study with whatever its properties need to estimate their costs."""
        return study

    def fixed_work(self, study: Study) -> list[Work]:
        """What `begin` and `close` are likely to ask for."""
        return []

    @abstractmethod
    def verification(
        self, candidates: list[Calculation], study: Study, database: Database
    ) -> list[Recipe[Any]]:
        """The recipes that verify these. Each candidate has one that returns its Verification."""

    @abstractmethod
    def verification_work(self, members: list[Member], study: Study) -> list[Work]: ...

    def source(self, row: Row) -> tuple[str, Mapping[str, float]]:
        """For a result of other settings: the name of its source, and the values that it gives."""
        return row["setup"], row["properties"]
