"""The recipe for a compound's neutral oxygen vacancies."""

from typing import ClassVar

from ase import Atoms
from pydantic import Field

from perovflow.errors import InputError
from perovflow.records import Calculation, Geometry, Start, Vacancies, VacancySite
from perovflow.settings import Settings
from perovflow.structures.families import formula_units, given_start
from perovflow.structures.supercell import MAX_ATOMS
from perovflow.structures.vacancies import (
    OxygenSite,
    oxygen_sites,
    refilled,
    repeated,
    repeats,
    without,
)
from perovflow.thermo.corrections import hubbard_metals
from perovflow.workflows.defects import HostLevel
from perovflow.workflows.recipes import NoResult, Recipe, finished
from perovflow.workflows.study import Study

ROUNDS = 3


class VacancySettings(Settings):
    section: ClassVar[str] = "vacancies"

    atoms: int = Field(40, ge=5, le=MAX_ATOMS, description="The fewest in a vacancy's cell.")
    sites: int = Field(6, ge=1, description="Of more distinct oxygens, so many are a sample.")
    size_check: bool = Field(False, description="Whether the lowest is tried in twice the cell.")


class _Cells:
    """Makes the calculations of one compound's supercell, with and without an oxygen."""

    def __init__(self, compound: Calculation, study: Study) -> None:
        assert compound.start is not None
        self.compound, self.start, self.study = compound, compound.start, study
        self.continuing = study.continuing()

    def _fixed(self, atoms: Atoms) -> list[int]:
        own = set(self.start.fixed)
        return [k for k in range(len(atoms)) if k % self.compound.atoms in own]

    def _after(self, study: Study, before: Calculation, name: str, start: Start) -> Calculation:
        start = start.model_copy(update={"continued": True, "search": None})
        formula, parent = self.compound.formula, self.compound.id
        return study.of_start(
            "vacancy", formula, start, [before.id, name], variant=name, parent=parent
        )

    def _held(self, before: Calculation, name: str, atoms: Atoms, fixed: list[int]) -> Calculation:
        start = Start(geometry=Geometry.of(atoms), fixed_cell=True, fixed=fixed)
        return self._after(self.continuing, before, name, start)

    def supercell(self, times: int) -> Calculation:
        start = given_start(repeated(self.start.atoms(self.compound.geometry), times))
        return self._after(self.study, self.compound, f"host ×{times}", start)

    def defect(
        self, host: Calculation, atoms: Atoms, site: OxygenSite, where: str = ""
    ) -> Calculation:
        fixed = [k - (k > site.atom) for k in self._fixed(atoms) if k != site.atom]
        defect = without(atoms, site.atom)
        defect.positions[fixed] = atoms.positions[[k + (k >= site.atom) for k in fixed]]
        return self._held(host, f"vacancy at {site.name}{where}", defect, fixed)

    def refilled(self, defect: Calculation, host: Atoms, site: OxygenSite) -> Calculation:
        whole = refilled(defect.geometry.atoms(), host, site.atom)
        return self._held(defect, "refilled", whole, self._fixed(whole))

    def host_again(self, host: Calculation, lower: Calculation) -> Calculation:
        assert host.start is not None
        return self._after(
            self.continuing, lower, "host again", host.start.moved_to(lower.geometry)
        )


def _host(cells: _Cells, fewest: int) -> Recipe[Calculation]:
    """The compound in a cell that keeps a vacancy away from its images."""
    compound = cells.compound
    try:
        times = repeats(compound.geometry.atoms(), fewest)
    except InputError as error:
        raise NoResult(str(error)) from None
    counts = compound.geometry.counts
    if not counts["O"]:
        raise NoResult("it has no oxygen")
    if times * counts["O"] == 1 and compound.scale == "mp" and hubbard_metals(counts):
        raise NoResult("without its only oxygen the cell would have no U, and so another scale")
    if times > 1:
        (compound,) = yield from finished(cells.supercell(times))
    return compound


def _size_change(
    cells: _Cells, host: Calculation, site: OxygenSite, defect: Calculation
) -> Recipe[float | None]:
    """How far twice the cell moves this site's energy. If that fails, the result still stands."""
    atoms = repeated(host.geometry.atoms(), 2)
    try:
        (large,) = yield from finished(cells.defect(host, atoms, site, ", in twice the cell"))
        (whole,) = yield from finished(cells.refilled(large, atoms, site))
    except NoResult:
        return None
    level = whole.total
    if host.origin == "potential":  # whose energy depends on no mesh of k-points
        level = min(level, 2 * host.total)
    return large.total - level - (defect.total - host.total)


def vacancies(compound: Calculation, study: Study, settings: VacancySettings) -> Recipe[Vacancies]:
    """The raw energy that it takes to remove each distinct oxygen of a relaxed compound."""
    cells = _Cells(compound, study)
    first = host = yield from _host(cells, settings.atoms)
    for turn in range(1, ROUNDS + 1):
        atoms = host.geometry.atoms()
        sites, sampled = oxygen_sites(atoms, settings.sites)
        defects = yield from finished(*(cells.defect(host, atoms, site) for site in sites))
        easiest, site = min(zip(defects, sites, strict=True), key=lambda pair: pair[0].total)
        (again,) = yield from finished(cells.refilled(easiest, atoms, site))
        if not (level := HostLevel.of([host, again])).is_lowered:
            break
        if turn == ROUNDS:
            raise NoResult(f"its defects still lead the host down, after {ROUNDS} tries")
        (host,) = yield from finished(cells.host_again(host, again))
    size_change = None
    if settings.size_check and 2 * host.atoms <= MAX_ATOMS:
        size_change = yield from _size_change(cells, host, site, easiest)
    return Vacancies(
        sites=[
            VacancySite(
                calculation=c.id,
                name=s.name,
                multiplicity=s.multiplicity,
                difference=c.total - level.host.total,
            )
            for c, s in zip(defects, sites, strict=True)
        ],
        atoms=host.atoms,
        oxygens=host.geometry.counts["O"],
        units=formula_units(host),
        sampled=sampled,
        lowered=first.total - level.host.total,
        size_change=size_change,
    )
