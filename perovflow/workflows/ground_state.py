"""The recipe for a composition's lowest ordering and tilts."""

from typing import NamedTuple

from perovflow.records import Calculation, Variant
from perovflow.workflows.recipes import Recipe, ended
from perovflow.workflows.study import Study


class GroundState(NamedTuple):
    """The potential's search, and the lowest structures with their names, the lowest first."""

    search: Calculation
    structures: list[tuple[str, Calculation]]


def _as_calculation(search: Calculation, variant: Variant, lowest: Variant) -> Calculation:
    """The search's record, as it would be had the search ended in this structure."""
    if not (above := variant.energy_per_atom - lowest.energy_per_atom):
        return search
    return search.updated(
        energy=search.total + above * search.atoms,
        e_form=None if search.e_form is None else search.e_form + above,
        outcomes=[search.outcomes[-1].model_copy(update={"geometry": variant.geometry})],
    )


def ground_state(search: Calculation, study: Study, top: int) -> Recipe[GroundState]:
    """The potential ranks many structures. If the study's engine is DFT, it computes the `top`."""
    (search,) = yield from ended(search)
    variants = search.outcomes[-1].variants if search.state == "done" else []
    variants = [variant for variant in variants if variant.perovskite and variant.geometry][:top]
    if study.engine.origin == "dft":
        results = yield [
            study.of_variant("relaxation", search, v.geometry, v.name)
            for v in variants
            if v.geometry
        ]
    else:
        results = [_as_calculation(search, variant, variants[0]) for variant in variants]
    named = zip((variant.name for variant in variants), results, strict=True)
    return GroundState(search, sorted(named, key=lambda p: (p[1].energy is None, p[1].energy or 0)))
