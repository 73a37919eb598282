"""Makes the calculations that recipes ask for, each named by a hash of its inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

from ase import Atoms

from perovflow.chemistry.composition import Perovskite, reduced_formula
from perovflow.engines.base import Engine
from perovflow.engines.choice import load_engine
from perovflow.records import Calculation, Geometry, Kind, Search, Start, digest, run_folder
from perovflow.structures.cell import Cell
from perovflow.structures.families import PEROVSKITES, given_start
from perovflow.structures.hosts import Host
from perovflow.structures.prototypes import trials
from perovflow.structures.slabs import fixed_atoms, vacuum_axes
from perovflow.structures.topology import Octahedra
from perovflow.thermo.formation import usable_references
from perovflow.thermo.phases import Phase
from perovflow.thermo.references import reference_start, shipped_energy


class Study:
    """One engine's calculations, which are ranked together under the name `setup`.

    `options` holds the settings of recipes, by their keys in a campaign file. `overrides` change
    the engine's settings for some of the calculations.
    """

    def __init__(
        self,
        engine: Engine,
        setup: str = "",
        options: Mapping[str, Any] | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.setup, self.options, self._base = setup or engine.setup, dict(options or {}), engine
        self.engine = engine = load_engine(engine.changed(overrides)) if overrides else engine
        self._name = [self.setup, engine.setup] if overrides else self.setup
        self._common: dict[str, Any] = {
            "campaign": "",
            "engine": engine.label,
            "origin": engine.origin,
            "scheme": engine.scheme,
            "scheme_id": engine.scheme.id,
            "scale": engine.scale,
            "setup": self.setup,
            "settings": engine.settings,
            "overrides": dict(overrides or {}),
        }

    def with_settings(self, **overrides: Any) -> "Study":
        """The same study, with these settings of its engine changed."""
        return Study(self._base, self.setup, self.options, overrides)

    def continuing(self) -> "Study":
        """For cells that begin at the engine's own result, which the potential would only undo."""
        return self.with_settings(prerelax=False) if self.engine.origin == "dft" else self

    def of_start(
        self, kind: Kind, formula: str, start: Start, inputs: object, **more: Any
    ) -> Calculation:
        """`inputs` stand for the start, whose last digits differ from machine to machine."""
        start, symbols = self.engine.admit(start), start.geometry.symbols
        trivalent = ["Yb3+"] * ("Yb" in symbols and self.engine.chooses_ytterbium())
        name = digest([self._name, kind, inputs, *trivalent])
        own = {"kind": kind, "formula": formula, "start": start, "atoms": len(symbols)}
        return Calculation(id=name, folder=run_folder(name), **own, **self._common, **more)

    def relaxation(
        self, compound: Calculation, atoms: Atoms, name: str, fixed_cell: bool = False
    ) -> Calculation:
        """Relaxes a cell that was made from a finished compound's, for one of its properties.

        `name` tells it from that compound's other cells, so it must change when the cell does.
        """
        held = fixed_cell or bool(vacuum_axes(atoms))
        start = Start(
            geometry=Geometry.of(atoms), fixed_cell=held, fixed=fixed_atoms(atoms), continued=True
        )
        shape = [atoms.get_chemical_formula(), atoms.cell.cellpar().round(2).tolist(), held]
        formula = reduced_formula(start.geometry.counts)
        return self.continuing().of_start(
            "property", formula, start, [compound.id, name, shape], variant=name, parent=compound.id
        )

    def of_formula(
        self,
        kind: Kind,
        composition: Perovskite,
        cell: Cell,
        host: Host | None = None,
        search: Search | None = None,
    ) -> Calculation:
        start = PEROVSKITES.built(composition, cell, host)
        start = start.model_copy(update={"search": search or start.search})
        unusual = [cell.choices, host and host.name, start.search and start.search.model_dump()]
        inputs = [composition.sites, len(start.b_sites), *filter(None, unusual)]
        return self.of_start(kind, composition.formula, start, inputs, sites=composition.sites)

    def of_given(
        self,
        given: Perovskite | Host | Atoms,
        cell: Cell,
        search: Search | None = None,
        kind: Kind = "relaxation",
    ) -> Calculation:
        """A user's formula or structure, to relax. A host is one with shared sites."""
        if isinstance(given, Host):
            return self.of_formula(kind, given.composition, cell, given, search)
        if isinstance(given, Perovskite):
            return self.of_formula(kind, given, cell, None, search)
        start, inputs = given_start(given), Geometry.of(given).model_dump()
        inputs |= {"fixed": start.fixed} if start.fixed else {}
        return self.of_start(kind, reduced_formula(start.geometry.counts), start, inputs)

    def of_variant(
        self, kind: Kind, found: Calculation, geometry: Geometry, name: str, perovskite: bool = True
    ) -> Calculation:
        """A structure that the calculation `found` arrived at."""
        assert found.start is not None
        octahedral = found.start.b_sites * perovskite
        if perovskite and geometry.symbols != found.start.geometry.symbols:  # from another type
            network = Octahedra.find(geometry.atoms())
            octahedral = network.centres.tolist() if network else []
        start = Start(geometry=geometry.model_copy(update={"moments": None}), b_sites=octahedral)
        sites = found.sites if perovskite else None
        inputs = [found.id, name]
        return self.of_start(kind, found.formula, start, inputs, sites=sites, variant=name)

    def of_phase(self, phase: Phase) -> Calculation:
        """A perovskite gets the candidates' magnetic order. No other phase has one to name."""
        cations = tuple(phase.cations.split())
        if phase.prototype == "perovskite":
            compound = Perovskite.of({cations[0]: "1"}, {cations[1]: "1"})
            made = self.of_formula("phase", compound, Cell())
            assert made.start is not None
            start = made.start.model_copy(update={"may_transform": True})
            return made.updated(formula=phase.formula, variant=phase.prototype, start=start)
        if getattr(self.engine, "magnetic_order", "FM") != "FM":
            return self.with_settings(magnetic_order="FM").of_phase(phase)
        inputs = [phase.prototype, cations]
        atoms = next(t.atoms for t in trials(cations) if [t.prototype, t.cations] == inputs)
        start = Start(geometry=Geometry.of(atoms))
        return self.of_start("phase", phase.formula, start, inputs, variant=phase.prototype)

    def renewed(self, stored: Calculation) -> Calculation:
        """A stored one with today's incidental settings, such as another command."""
        return stored.updated(settings=self._base.changed(stored.overrides))

    def unavailable(self, references: list[Calculation]) -> set[str]:
        """The elements whose reference calculation has ended without a result."""
        over = {c.formula for c in references if c.setup == self.setup and c.ended}
        return {symbol for symbol in over if self.lacks_reference(symbol, references)}

    def lacks_reference(self, symbol: str, known: Iterable[Calculation]) -> bool:
        """Whether the element's energy is neither shipped nor among these calculations."""
        scheme, scale = self._common["scheme_id"], self._common["scale"]
        return shipped_energy(symbol, scale) is None and not usable_references(
            known, scheme, symbol, self.engine.basis(symbol)
        )

    def references(self, wanted: list[Calculation], known: list[Calculation]) -> list[Calculation]:
        """The elements that must be computed, for these calculations to be measured from."""
        symbols = {symbol for c in wanted for symbol in _referenced(c)}
        return [
            self.of_start("reference", symbol, reference_start(symbol), symbol)
            for symbol in sorted(symbols)
            if self.lacks_reference(symbol, known)
        ]


def _referenced(calculation: Calculation) -> set[str]:
    """A vacancy is measured from O2 alone, and another property's cells from their compound."""
    assert calculation.start is not None
    own = {"vacancy": {"O"}, "property": set[str]()}
    return own.get(calculation.kind, set(calculation.start.geometry.symbols))
