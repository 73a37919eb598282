"""New calculations, each named by a hash of its inputs."""

from typing import Any

from ase import Atoms

from perovflow.chemistry.composition import Perovskite, reduced_formula
from perovflow.engines.base import Engine
from perovflow.records import Calculation, Geometry, Kind, Start, digest, run_folder
from perovflow.structures.build import b_sites, start_from_cell, start_from_formula
from perovflow.structures.files import has_vacuum
from perovflow.structures.supercell import Cell
from perovflow.thermo.references import reference_start


def formula_start(perovskite: Perovskite, units: int) -> Start:
    return Start(
        geometry=Geometry.of(start_from_formula(perovskite, units)), b_sites=b_sites(units)
    )


class Calculations:
    """Makes one campaign's records for one engine."""

    def __init__(self, campaign: str, engine: Engine, setup: str = "") -> None:
        self.engine = engine
        self.common: dict[str, Any] = {
            "campaign": campaign,
            "engine": engine.label,
            "origin": engine.origin,
            "scheme": engine.scheme,
            "scheme_id": engine.scheme.id,
            "scale": engine.scale,
            "setup": setup or engine.setup,
            "settings": engine.settings,
        }

    def _new(
        self, kind: Kind, formula: str, start: Start, recipe: object, **more: Any
    ) -> Calculation:
        start = self.engine.admit(start)
        # The recipe stands for the start, whose last digits differ from machine to machine.
        name = digest([self.common["setup"], kind, recipe])
        atoms, folder = len(start.geometry.symbols), run_folder(name)
        return Calculation(
            id=name,
            kind=kind,
            formula=formula,
            start=start,
            atoms=atoms,
            folder=folder,
            **self.common,
            **more,
        )

    def of_formula(self, kind: Kind, perovskite: Perovskite, units: int) -> Calculation:
        start = formula_start(perovskite, units)
        return self._new(
            kind, perovskite.formula, start, [perovskite.sites, units], sites=perovskite.sites
        )

    def of_given(self, given: Perovskite | Atoms, cell: Cell) -> Calculation:
        """A user's formula or structure, to relax."""
        if isinstance(given, Perovskite):
            return self.of_formula("relaxation", given, cell.units(given))
        atoms, octahedral = start_from_cell(given)
        start = Start(geometry=Geometry.of(atoms), b_sites=octahedral, fixed_cell=has_vacuum(given))
        return self._new(
            "relaxation",
            reduced_formula(given.symbols.formula.count()),
            start,
            Geometry.of(given).model_dump(),
        )

    def of_element(self, symbol: str) -> Calculation:
        return self._new("reference", symbol, reference_start(symbol), symbol)
