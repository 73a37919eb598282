"""Formation energies."""

from collections.abc import Iterable
from dataclasses import dataclass

from perovflow.chemistry.ytterbium import wrong_valence
from perovflow.errors import SchemeError
from perovflow.records import Calculation
from perovflow.thermo.corrections import mp2020_correction, stranded_metals
from perovflow.thermo.references import shipped_energy


@dataclass(frozen=True)
class Formation:
    """A formation energy in eV/atom, and its parts."""

    e_form: float
    correction: float  # eV per cell
    references: dict[str, tuple[float, str]]  # eV/atom, and where that came from


def usable_references(
    calculations: Iterable[Calculation], scheme_id: str, symbol: str, basis: str | None
) -> list[Calculation]:
    """Finished runs of this element, with this scheme, pseudopotential and U."""
    return [
        c
        for c in calculations
        if (c.kind, c.state, c.scheme_id, c.formula) == ("reference", "done", scheme_id, symbol)
        and c.outcomes[-1].basis.get(symbol) == basis
    ]


def element_energy(
    symbol: str, calculation: Calculation, references: list[Calculation]
) -> tuple[float, str] | None:
    """eV/atom on this calculation's own scale, and where that came from."""
    if (shipped := shipped_energy(symbol, calculation.scale)) is not None:
        return shipped, "Materials Project"
    basis = calculation.outcomes[-1].basis.get(symbol)
    own = usable_references(references, calculation.scheme_id, symbol, basis)
    return min(((c.total / c.atoms, c.id) for c in own), default=None)


def _off_scale(calculation: Calculation) -> str:
    """Why its energy is not on the scale of its own scheme, if it is not."""
    geometry, basis = calculation.geometry, calculation.outcomes[-1].basis
    if cause := wrong_valence(geometry.counts, basis.get("Yb", "")):
        return cause
    by_local_model = (calculation.origin, calculation.scale) == ("potential", "mp")
    if by_local_model and (metals := stranded_metals(geometry.atoms())):
        return (
            f"some of its {' and '.join(sorted(metals))} is bonded to no O or F, so the potential "
            "gives it no U, while the Materials Project's correction assumes U on all of it"
        )
    return ""


def formation_energy(calculation: Calculation, references: list[Calculation]) -> Formation:
    """Raises SchemeError if an element has no reference on this calculation's own scale."""
    result = calculation.outcomes[-1]
    if calculation.energy is None or result.geometry is None:
        raise SchemeError(f"{calculation.formula} has no usable energy.")
    if cause := calculation.excluded or _off_scale(calculation):
        raise SchemeError(f"no formation energy: {cause}")
    counts = result.geometry.counts
    used = {e: found for e in counts if (found := element_energy(e, calculation, references))}
    if missing := sorted(set(counts) - set(used)):
        wanted = ", ".join(result.basis.get(symbol, symbol) for symbol in missing)
        raise SchemeError(f"no formation energy: {wanted} not computed in this scheme")
    correction = mp2020_correction(result.geometry.atoms()) if calculation.scale == "mp" else 0.0
    elements = sum(count * used[symbol][0] for symbol, count in counts.items())
    return Formation(
        (calculation.energy + correction - elements) / counts.total(), correction, used
    )
