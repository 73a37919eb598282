"""What every structure type is."""

from abc import ABC, abstractmethod
from collections import Counter

from ase import Atoms

from perovflow.records import Start


class Family(ABC):
    """A structure type: how a cell of it starts, and what can be said of that cell once relaxed."""

    name: str

    @abstractmethod
    def recognised(self, atoms: Atoms) -> Start | None:
        """The start for a user's cell, off any saddle point; None if it is of another type."""

    @abstractmethod
    def holds(self, start: Start) -> bool:
        """Whether this start is one of its own."""

    @abstractmethod
    def flaw(self, atoms: Atoms, start: Start) -> str | None:
        """Why the relaxed cell is no longer of this type, if it is not."""

    @abstractmethod
    def formula_units(self, counts: Counter[str]) -> float:
        """How many of them a cell with these atoms has."""

    @abstractmethod
    def measures(self, atoms: Atoms, start: Start) -> dict[str, float]:
        """What the relaxed cell's geometry and moments give, by the property's name."""
