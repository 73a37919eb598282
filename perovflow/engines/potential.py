"""The machine-learned potential, or any ASE calculator, as an engine."""

import json
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue, StringConstraints

from perovflow.chemistry.ytterbium import ESTIMATED
from perovflow.engines.base import Engine, Step, versions
from perovflow.engines.calculators import BUILT_IN, CalculatorSource, calculator_source
from perovflow.errors import InputError
from perovflow.records import Geometry, Origin, Outcome, Scale, Scheme, Start

# The atomic numbers up to plutonium that SevenNet's training set lacks: Po to Ra.
UNTRAINED = {"Po", "At", "Rn", "Fr", "Ra"}
# A calculator to use in this thread, in place of the model's own.
LENT: ContextVar[Any] = ContextVar("calculator", default=None)


@lru_cache(maxsize=2)
def _calculator(source: CalculatorSource, options: str) -> Any:
    return source.make(**json.loads(options))


def relaxed(
    step: Step, calculator: Any, fmax: float, max_steps: int, tolerance: float = 1e-4
) -> Outcome:
    """Relaxes with any ASE calculator, going on from an earlier attempt's last geometry."""
    from perovflow.engines.optimizer import relax

    atoms, left = step.start.geometry.atoms(), [f / "unconverged.json" for f in step.earlier]
    if file := next((file for file in left if file.exists()), None):
        atoms = Geometry.model_validate_json(file.read_bytes()).atoms()
    atoms.calc = calculator
    result = relax(atoms, fmax, max_steps, not step.start.fixed_cell, tolerance, step.start.fixed)
    geometry, cause = Geometry.of(atoms), ""
    if not result.converged:
        cause = f"the force is {result.max_force:.3f} eV/Å after {result.calls} steps, over {fmax}"
        (step.folder / "unconverged.json").write_text(geometry.model_dump_json())
    return Outcome(
        step=step.name,
        state="done" if result.converged else "unconverged",
        cause=cause,
        energy=result.energy,
        geometry=geometry,
        ionic_steps=result.calls,
        max_force=result.max_force,
    )


class Potential(Engine):
    """Seconds per calculation. It ranks compositions; it is not DFT."""

    section: ClassVar[str] = "potential"
    origin: ClassVar[Origin] = "potential"
    incidental: ClassVar[set[str]] = {"max_steps"}

    name: Literal["potential"] = "potential"
    model: Annotated[str, StringConstraints(to_lower=True)] = Field(
        "sevennet-0",
        description="sevennet-0, sevennet-l3i5 (twice as slow), or a registered ASE calculator.",
    )
    options: dict[str, JsonValue] = Field({}, description="Arguments for a registered calculator.")
    fmax: float = Field(0.05, gt=0, le=0.5, description="The force limit, in eV/Å.")
    max_steps: int = Field(
        500, ge=1, description="Force calls before a cell counts as unconverged."
    )

    @property
    def label(self) -> str:
        return f"potential:{self.model}"

    @property
    def scheme(self) -> Scheme:
        method = f"{self.model} {calculator_source(self.model).version}".strip()
        return Scheme(program="potential", method=method, settings=self.options)

    @property
    def scale(self) -> Scale:
        return calculator_source(self.model).scale

    def steps(self, start: Start) -> list[str]:
        return ["search" if start.search else "relax"]

    @property
    def calculator(self) -> Any:
        return LENT.get() or _calculator(calculator_source(self.model), json.dumps(self.options))

    def basis(self, symbol: str) -> str | None:
        """A model on the Materials Project's scale has learnt Yb from its withdrawn results."""
        return ESTIMATED if symbol == "Yb" and self.scale != "own" else None

    def chooses_ytterbium(self) -> bool:
        return self.basis("Yb") is not None

    def calculator_for(self, symbols: Collection[str]) -> Any:
        if "Yb" in symbols and self.basis("Yb"):
            from perovflow.engines.ytterbium import TrivalentYtterbium

            return TrivalentYtterbium(self.calculator)
        return self.calculator

    def prepare(self, step: str = "") -> None:
        import_module("perovflow.engines.optimizer")
        _ = self.calculator

    def run(self, step: Step) -> Outcome:
        symbols = step.start.geometry.counts
        calculator = self.calculator_for(symbols)
        more: dict[str, Any] = {
            "versions": versions("sevenn", "torch") if self.model in BUILT_IN else {},
            "basis": {symbol: text for symbol in symbols if (text := self.basis(symbol))},
        }
        calls = 0
        if step.start.search:
            from perovflow.engines.search import Searcher

            found = Searcher(step.start, calculator).run()
            step, calls = (
                replace(step, start=step.start.moved_to(Geometry.of(found.atoms)), earlier=[]),
                found.calls,
            )
            more |= {"variants": found.variants, "properties": found.properties}
        outcome = relaxed(step, calculator, self.fmax, self.max_steps)
        return outcome.model_copy(update=more | {"ionic_steps": outcome.ionic_steps + calls})

    def problems(self, elements: Collection[str]) -> list[str]:
        from ase.data import atomic_numbers

        try:
            calculator_source(self.model)
        except InputError as error:
            return [f"engine.model: {error}"]
        if self.model not in BUILT_IN:
            return []
        if self.options:
            return [f"engine.options: {self.model} takes none."]
        unknown = sorted(e for e in elements if e in UNTRAINED or atomic_numbers[e] > 94)
        return [f"{self.model} was not trained on {', '.join(unknown)}."] if unknown else []

    def core_seconds(self, atoms: int) -> float:
        return atoms * (0.1 if self.model == "sevennet-l3i5" else 0.05)
