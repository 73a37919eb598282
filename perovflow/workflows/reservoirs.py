"""The chemical potentials of a dopant and of the element that it replaces."""

from collections.abc import Mapping
from pathlib import Path

from perovflow.engines.base import Engine
from perovflow.errors import InputError, SchemeError
from perovflow.thermo.corrections import oxide_correction
from perovflow.thermo.dopants import Reservoir, bounded_potentials
from perovflow.thermo.stability import Conditions
from perovflow.workflows.competing_phases import PhaseSource
from perovflow.workflows.dopants import DopedHost


def _bounded(
    host: DopedHost, dopant: str, engine: Engine, limit: str, source: str | Path
) -> tuple[float, float, str]:
    """At the oxygen-rich or oxygen-poor limit, with the name of the phases that set it."""
    if engine.scale == "own":
        raise SchemeError(
            f"chemical_potentials: {engine.label} with these settings has a scale of its "
            "own, which no set of competing phases shares. Give eV by element, as in {O: -1.2}."
        )
    counts = host.cell.symbols.formula.count()
    phases = PhaseSource(source, engine, symbols := {*counts, dopant})
    phases.cover([symbols])
    hull = phases.hull(Conditions())
    name = "the potential's offline oxides" if phases.offline else hull.name
    if lacking := hull.lacking(symbols):
        raise SchemeError(f"There is no phase with {', '.join(sorted(lacking))} in {name}.")
    rich = limit == "oxygen_rich"
    return *bounded_potentials(hull.guide.phases, counts, host.replaced, dopant, rich), name


def reservoir(
    host: DopedHost,
    dopant: str,
    engine: Engine,
    choice: str | Mapping[str, float],
    source: str | Path,
    oxygen_correction: bool,
) -> Reservoir:
    """`choice` is elements, oxygen_rich, oxygen_poor, or eV below the elements."""
    replaced, origin = host.replaced, ""
    if isinstance(choice, Mapping):
        taken, given = choice.get(replaced, 0.0), choice.get(dopant, 0.0)
    elif choice == "elements":
        taken = given = 0.0
    elif "O" not in host.cell.symbols or not oxygen_correction:
        raise InputError(f"chemical_potentials: {choice} needs an oxide, and its correction.")
    else:
        taken, given, name = _bounded(host, dopant, engine, choice, source)
        origin = f", {choice.replace('_', '-')} by {name}"
    shift = taken - given
    corrections = "no corrections" if engine.scale == "own" else "MP2020 corrections"
    if engine.scale != "own" and not oxygen_correction:
        shift += oxide_correction() * ((replaced == "O") - (dopant == "O"))
        corrections += " but for oxygen's"
    said = f"{replaced} at {taken + 0:.3f} and {dopant} at {given + 0:.3f} eV from the elements"
    return Reservoir(shift, f"{said}{origin}; {corrections}")
