"""What every engine is: settings that can run one step of a calculation."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from perovflow.records import Geometry, Origin, Outcome, Scale, Scheme, Start, digest, scale_key
from perovflow.settings import Settings

# An executor sets it to the Unix time at which the calculation will be killed.
DEADLINE = "PEROVFLOW_DEADLINE"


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

    def chooses_ytterbium(self) -> bool:
        """Whether it makes Yb trivalent unasked. That enters ids, since format 1 did not."""
        return False

    def task_document(self, folder: Path) -> Any:
        """What the program's own tools make of a step's folder, for a job's output."""
        return None

    def programs(self) -> list[str]:
        """The executables that must be found where the calculations run."""
        return []

    def admit(self, start: Start) -> Start:
        """The start as this engine takes it. Raises InputError if its settings cannot apply."""
        return start

    def descriptors(self, step: Step) -> dict[str, float]:
        """Of the start's dopants, from the files that a finished last step has left."""
        return {}

    def prepare(self, step: str = "") -> None:
        """Does that step's slow imports, which a worker can do once, before its first task."""

    @property
    def scale_key(self) -> str:
        return scale_key(self.scheme.id, self.scale)

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def changed(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Its settings with these in. Overrides that name an engine are that engine's, whole."""
        if "name" in overrides:
            return dict(overrides)
        own = self.settings
        return own | {
            k: own[k] | v if isinstance(v, dict) and own[k] else v for k, v in overrides.items()
        }

    def result_settings(self) -> dict[str, Any]:
        return self.departures(exclude=self.incidental)

    @property
    def setup(self) -> str:
        """Names the results that may be ranked together."""
        return digest([self.scheme.id, self.scale, self.result_settings()])


def flaw(geometry: Geometry, start: Start) -> str | None:
    """Why a cell is no longer of the structure type that it started in, if so."""
    from perovflow.structures.families import family_of  # which is slow to import

    return None if start.may_transform else family_of(start).flaw(geometry.atoms(), start)


def versions(*packages: str) -> dict[str, str]:
    return {package: version(package) for package in packages}
