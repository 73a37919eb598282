"""What every engine is: settings that can run one step of a calculation."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from perovflow.records import Origin, Outcome, Scale, Scheme, Start, digest
from perovflow.settings import Settings


@dataclass(frozen=True)
class Step:
    name: str
    start: Start  # with the geometry that the step before left
    folder: Path  # new and empty
    earlier: list[Path]  # this step's folders from earlier attempts, the latest first


class Engine(Settings):
    origin: ClassVar[Origin]
    # Settings that cannot change a converged result, so that changing them recomputes nothing.
    incidental: ClassVar[set[str]]
    # Whether one calculation can use many cores.
    parallel: ClassVar[bool] = False

    @property
    @abstractmethod
    def label(self) -> str:
        """The engine's name in every table."""

    @property
    @abstractmethod
    def scheme(self) -> Scheme: ...

    @property
    @abstractmethod
    def scale(self) -> Scale: ...

    @abstractmethod
    def steps(self, start: Start) -> list[str]:
        """The names of a calculation's steps. The last one gives its energy."""

    @abstractmethod
    def run(self, step: Step) -> Outcome:
        """May raise: the caller records that as a failure."""

    @abstractmethod
    def problems(self, elements: Collection[str]) -> list[str]:
        """Whatever would make calculations on these elements fail."""

    @abstractmethod
    def core_seconds(self, atoms: int) -> float:
        """The order of magnitude of one calculation's cost."""

    def basis(self, symbol: str) -> str | None:
        """The element's pseudopotential and U, which its reference must share."""
        return None

    def prepare(self) -> None:
        """Does the slow imports, which a fresh worker can do before its first task."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def setup(self) -> str:
        """Names the results that may be ranked together."""
        chosen = self.model_dump(mode="json", exclude=self.incidental)
        return digest([self.scheme.id, self.scale, chosen])


def versions(*packages: str) -> dict[str, str]:
    return {package: version(package) for package in packages}
