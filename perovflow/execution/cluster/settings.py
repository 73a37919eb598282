"""How a campaign uses a queue."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, StringConstraints

from perovflow.devices import Device
from perovflow.errors import InputError
from perovflow.settings import NamedPath, Settings

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(given: Any) -> int:
    text = str(given).strip().lower()
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(
            int(part or 0) * UNITS[unit] for part, unit in zip(clock.groups(), "dhms", strict=True)
        )
    if amount := re.fullmatch(r"(\d+\.?\d*) *(s|sec|m|min|minutes?|h|hours?|d|days?)", text):
        return round(float(amount[1]) * UNITS[amount[2][0]])
    raise InputError(
        f"'{given}' could be hours, minutes or seconds. Write 04:30:00, 90 min or 2 h."
    )


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"


Walltime = Annotated[
    int, Field(ge=60), BeforeValidator(_seconds, json_schema_input_type=str), PlainSerializer(clock)
]
Options = dict[str, Annotated[str, StringConstraints(pattern=r"^[^\n\r]*$"), BeforeValidator(str)]]
Steps = Annotated[
    tuple[Literal["prerelax", "relax", "relax2", "static"], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class Resources(Settings):
    """What to ask the queue for. Of the entries that match a step, each overrides those before."""

    step: Steps = Field((), description="By default all but prerelax. `relax` includes relax2.")
    min_atoms: int = Field(0, ge=0, description="For cells at least this large.")
    nodes: int | None = Field(None, ge=1, description="1 by default.")
    cores: int | None = Field(None, ge=1, description="In all. 1 by default.")
    walltime: Walltime | None = Field(
        None, description="For the allocation. By default 12 h, and 1 h for prerelax."
    )
    pack: int | None = Field(
        None,
        ge=1,
        description="Calculations in one allocation: VASP's in turn, others one to a core. By "
        "default 1, and 20 for prerelax.",
    )
    options: Options = Field(
        {}, description="More of the scheduler's options, or other values for them."
    )

    def matches(self, step: str, atoms: int) -> bool:
        named = step in self.step or step.rstrip("2") in self.step
        return atoms >= self.min_atoms and (named if self.step else step != "prerelax")


def _without_gpus(options: Mapping[str, str]) -> dict[str, str]:
    """Slurm's `gres` and PBS's `chunk` are lists, which may hold other things besides."""
    kept = {key: value for key, value in options.items() if "gpu" not in key.lower()}
    for key, separator in (("gres", ","), ("chunk", ":")):
        parts = [part for part in kept.pop(key, "").split(separator) if "gpu" not in part.lower()]
        kept |= {key: separator.join(parts)} if any(parts) else {}
    return kept


@dataclass(frozen=True)
class Request:
    """One allocation's size. Steps with equal requests can share one."""

    nodes: int
    cores: int
    walltime: int
    pack: int
    parallel: bool  # one calculation uses every core
    options: tuple[tuple[str, str], ...]
    device: str  # the potential's
    spares_gpus: bool  # it goes without those that are meant for DFT

    def inherited(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The variables that its job is submitted with. Some of sbatch's ask for GPUs."""
        return {
            name: value
            for name, value in environment.items()
            if not (self.spares_gpus and re.match("SBATCH_(GRES|.*GPU)", name))
        }

    def refusal(self, words: str) -> str:
        """The scheduler's, with the remedy if it seems to insist on GPUs."""
        if not (self.spares_gpus and re.search("gpu|gres", words, re.I)):
            return words
        return (
            f"{words}. The potential's jobs ask for no GPU: give them another partition in "
            "executor.resources, as in {step: prerelax, options: {queue: cpu}}, or set "
            "executor.device to cuda."
        )


class Queued(Settings):
    """What the executors that use a queue have in common."""

    type: str
    options: Options = Field(
        {},
        description="The scheduler's options: queue (the partition), account, qos, mem and so on.",
    )
    template: NamedPath | None = Field(None, description="A job script template of your own.")
    pre_rocket: str = Field("", description="Shell lines to run first, such as `module load vasp`.")
    resources: Annotated[
        tuple[Resources, ...], BeforeValidator(lambda r: [r] if isinstance(r, dict) else r)
    ] = Field((), description="By step and cell size.")
    max_queued: int = Field(
        10, ge=1, description="This campaign's jobs in the queue, running ones included."
    )
    max_walltime: Walltime | None = Field(None, description="The most that a retry may ask for.")
    max_attempts: int = Field(
        4, ge=1, description="Tries of a calculation that the queue lost, ended or refused."
    )
    poll_seconds: float = Field(60, gt=0, description="Between looks at the queue.")
    device: Device = Field(
        "auto",
        description="Where the built-in potential computes in a job: cpu or cuda. With auto, on a "
        "GPU if its job asks for one. With cuda, pre-relaxations get DFT's GPU options too.",
    )

    @property
    @abstractmethod
    def scheduler(self) -> str:
        """slurm or pbs."""

    @property
    def template_file(self) -> Path | None:
        return self.template

    def request(self, step: str, atoms: int, parallel: bool, time_factor: float = 1) -> Request:
        step = "prerelax" if step == "search" else step
        quick = step == "prerelax"
        chosen: dict[str, Any] = {
            "nodes": 1,
            "cores": 1,
            "walltime": 3600 * (1 if quick else 12),
            "pack": 20 if quick else 1,
        }
        spare = quick and not self.device.startswith("cuda")
        options = _without_gpus(self.options) if spare else dict(self.options)
        for entry in (entry for entry in self.resources if entry.matches(step, atoms)):
            chosen |= {name: getattr(entry, name) for name in chosen if getattr(entry, name)}
            options |= entry.options
        walltime = round(chosen["walltime"] * time_factor)
        chosen["walltime"] = min(walltime, self.max_walltime or walltime)
        gpus = _without_gpus(options) != options
        return Request(
            **chosen,
            parallel=parallel and not quick,
            options=tuple(sorted(options.items())),
            device=self.device if gpus else self.device.replace("auto", "cpu"),
            spares_gpus=spare and not gpus,
        )

    def with_workers(self, count: int) -> dict[str, Any]:
        return self.model_dump() | {"max_queued": count}
