"""What a column's heading means: its name however spelt, its unit, and its quantity."""

import re
import unicodedata
from collections.abc import Sequence

# Headings that mean the same, the preferred first.
FORMULA = "formula full_formula composition material_composition chemical_formula formula_pretty "
SYNONYMS = {
    "formula": (FORMULA + "pretty_formula reduced_formula compound abx3").split(),
    "e_form": "e_form formation_energy_per_atom formation_energy e_f ef delta_e".split(),
    "e_above_hull": "e_above_hull e_hull energy_above_hull ehull hull_energy stability".split(),
    "e_vac": "e_vac evac vacancy_energy vacancy_formation_energy".split(),
}
ENERGY_UNITS = {"ev": 1.0, "mev": 1e-3, "kj_mol": 0.010364269, "ry": 13.605693, "ha": 27.211386}
ENERGY = re.compile(r"(m?ev|kj_mol)(_\w+)?")
UNIT = re.compile(
    r"\s*[(\[](?P<bracketed>[^()\[\]]*)[)\]]\s*$"
    r"|(?:[ _,/]+in)?[ _,/]+(?P<bare>m?ev(?:[ _/]+(?:per[ _])?atom)?)\s*$",
    re.IGNORECASE,
)


def _normal(heading: str) -> str:
    return unicodedata.normalize("NFKC", heading)


def plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", _normal(heading).casefold()).strip("_")


def _bare(heading: str) -> str:
    return plain(UNIT.sub("", _normal(heading)))


def unit(heading: str) -> str:
    found = UNIT.search(_normal(heading))
    return plain(found["bracketed"] or found["bare"] or "") if found else ""


def in_ev_per_atom(heading: str) -> float | None:
    """The factor that takes the column to eV/atom; None for a unit such as eV per cell."""
    return ENERGY_UNITS.get(re.sub(r"_(per_)?at(om)?s?(_1)?$", "", unit(heading)) or "ev")


def are_units(row: Sequence[str]) -> bool:
    """Whether this row, below a header, gives the columns' units, or dashes for none."""
    cells = [text for cell in row if (text := cell.strip(" -"))]
    bracketed = all(re.fullmatch(r"\([^()]*\)|\[[^\[\]]*\]", cell) for cell in cells)
    energy = any(ENERGY.fullmatch(plain(cell)) for cell in cells)
    numbers = any(re.match(r"[(\[]?[-+\u2212]?[.,]?\d(?!/)", cell) for cell in cells)
    return (bracketed or energy) and not numbers


def quantity(heading: str) -> str:
    """One of SYNONYMS, or else the heading's own plain name."""
    return next((name for name, same in SYNONYMS.items() if _bare(heading) in same), _bare(heading))


def matching(name: str, headings: Sequence[str]) -> list[str]:
    """The headings that `name` means, by the closest kind of match that any has."""
    for found in (
        [h for h in headings if h == name],
        [h for h in headings if plain(h) == plain(name)],
        *(
            [h for h in headings if _bare(h) == wanted and unit(name) in ("", unit(h))]
            for wanted in (_bare(name), *SYNONYMS.get(quantity(name), ()))
        ),
    ):
        if found:
            return found
    return []
