"""From what a verification has shown, and the hull as it stands now, to a verdict."""

from typing import Any

import numpy as np

from perovflow.records import Judgement, Verification
from perovflow.thermo.heights import ResultHull, Row, counts_of
from perovflow.thermo.hull import Mixtures
from perovflow.thermo.stability import RESOLUTION

METASTABLE = 0.05  # eV/atom


def distance(energy: float, unit: str = "eV/atom") -> str:
    """Words that fit between 'it lies' and whatever it is compared with."""
    size = f"{abs(1000 * energy):.0f}"
    return "level with" if size == "0" else f"{size} m{unit} {'above' if energy > 0 else 'below'}"


def _judgement(shown: Verification, verdict: str, **more: Any) -> Judgement:
    doubts = shown.doubts + ["Only DFT can confirm it."] * (shown.origin != "dft")
    kept = shown.model_dump(
        include={"candidate", "formula", "engine", "origin", "calculation", "values"}
    )
    verdict = verdict or ("inconclusive" if doubts else "confirmed")
    return Judgement(**kept, verdict=verdict, evidence=shown.evidence + doubts, **more)


def _with(shown: Verification, first: list[str], doubts: list[str]) -> Verification:
    words = {"evidence": first + shown.evidence, "doubts": shown.doubts + doubts}
    return shown.model_copy(update=words)


def _known_already(hull: ResultHull, counts: dict[str, float]) -> str:
    phases = hull.guide.phases
    (twin,) = hull.guide.twins(Mixtures.of([counts]), np.ones_like(hull.guide.perovskites))
    if twin < 0:
        return "The references do not hold this composition."
    return (
        f"The references hold {phases.names[twin]} already, at {phases.energies[twin]:.3f} eV/atom."
    )


def judged(
    shown: Verification,
    best: Row | None = None,
    hull: ResultHull | None = None,
    metastable: float = METASTABLE,
) -> Judgement:
    """`best` is the verification's lowest result, and `hull` is of that result's engine.

    Without a hull, only the doubts decide. `metastable` is in eV/atom, whatever the hull's unit.
    """
    if shown.collapsed or not best:
        return _judgement(shown, "unstable" if shown.collapsed else "inconclusive")
    if best["e_form"] is None:
        return _judgement(_with(shown, [], [f"It has {best['cause']}."]), "")
    if hull is None:
        doubts = ["There are no competing phases on its scale."] * bool(best["sites"])
        return _judgement(_with(shown, [], doubts), "", e_form=best["e_form"])
    from perovflow.thermo.competitors import Competitors  # which imports pandas

    counts, unit = counts_of(best), hull.conditions.unit
    found = hull.heights([counts], np.array([best["e_form"]]))
    common = {"e_form": best["e_form"], "references": hull.name}
    if cause := found.causes[0]:
        return _judgement(_with(shown, [], [f"It has no height: {cause}."]), "", **common)
    height, (products,) = float(found.values[0]), found.floor.products()
    gas = f", {hull.conditions}" * bool(hull.conditions.temperature)
    first = f"It lies {distance(height, unit)} {products}{gas}."
    competitors = Competitors(hull.guide.phases, "", hull.phase_set.complete)
    doubts = ["The competing phases are incomplete, so it may be less stable than that."]
    doubts *= not competitors.covers([set(counts)])[0]
    shown = _with(shown, [first, _known_already(hull, counts)], doubts)
    atoms = float(found.floor.scale[0])  # for each that the hull's unit counts
    excess = max(
        height / atoms, -np.inf if shown.above_polymorph is None else shown.above_polymorph
    )
    by_hull = excess == height / atoms
    return _judgement(
        shown,
        "unstable" if excess > metastable else "metastable" if excess > RESOLUTION else "",
        e_above_hull=height if by_hull else excess * atoms,
        e_above_hull_unit=unit,
        decomposes_to=products if by_hull else "another structure type",
        **common,
    )
