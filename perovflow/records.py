"""The documents that a store holds. Energies are in eV, lengths in Å."""

import base64
import hashlib
import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from ase import Atoms

FORMAT_VERSION = 2

Vector = tuple[float, float, float]
Kind = Literal[
    "candidate",
    "reference",
    "relaxation",
    "imported",
    "phase",
    "shortlist",
    "verification",
    "vacancy",
    "host",
    "property",
]
Origin = Literal["potential", "dft", "imported"]
Scale = Literal["mp", "mp2020", "own"]
Result = Literal["done", "failed", "unconverged", "not_perovskite"]
# The last two are worth another attempt: it was stopped on its way, or its program never began.
Verdict = Result | Literal["cut_short", "not_started"]
State = Literal["waiting", "running", "cancelled"] | Result
Ending = Literal[
    "finished", "interrupted", "crashed", "hung", "out_of_time", "cancelled", "refused"
]


OPEN = ["waiting", "running"]
FAILURES = ["failed", "unconverged"]


def digest(content: object) -> str:
    """A short name for JSON data, which no spreadsheet takes for a number."""
    hashed = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
    return base64.b32encode(hashed).decode().lower()[:12]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Geometry(Record):
    """A periodic cell."""

    symbols: list[str]
    cell: list[Vector]
    positions: list[Vector] = Field(description="Cartesian.")
    moments: list[float] | None = Field(None, description="Magnetic, in Bohr magnetons.")

    @classmethod
    def of(cls, atoms: "Atoms") -> "Geometry":
        moments = atoms.arrays.get("initial_magmoms")
        return cls(
            symbols=atoms.get_chemical_symbols(),
            cell=atoms.cell.array.round(8).tolist(),
            positions=atoms.positions.round(8).tolist(),
            moments=None if moments is None else moments.tolist(),
        )

    def atoms(self) -> "Atoms":
        from ase import Atoms

        return Atoms(self.symbols, self.positions, cell=self.cell, magmoms=self.moments, pbc=True)

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.symbols)


class Search(Record):
    """Asks the potential for the lowest tilts and ordering, before anything else."""

    orderings: int = Field(0, description="The most to relax. With 0 the start's own is kept.")
    tilts: bool = True
    kelvin: float = Field(1000, description="For the average over orderings.")
    thorough: bool = Field(False, description="Also other structure types, and phonons.")


class Variant(Record):
    """One of the structures that a search relaxed."""

    name: str
    energy_per_atom: float
    perovskite: bool = True
    geometry: Geometry | None = Field(None, description="Of the lowest few only.")


class Start(Record):
    """What a calculation begins from, and what it must still be at the end."""

    geometry: Geometry
    b_sites: list[int] = Field([], description="The octahedral atoms; empty if not a perovskite.")
    fixed_cell: bool = Field(False, description="True of a molecule or a slab in its vacuum.")
    reference: bool = Field(False, description="An element, which has settings of its own.")
    search: Search | None = None
    site_groups: list[list[Vector]] = Field(
        [], description="Fractional places of each set of sites whose atoms a search keeps there."
    )
    fixed: list[int] = Field([], description="Atoms that stay where they are.")
    dopants: list[int] = Field([], description="Atoms whose surroundings are to be described.")
    continued: bool = Field(False, description="Its moments are an earlier result's, and stay.")
    may_transform: bool = Field(False, description="It counts in whatever structure it ends.")

    def atoms(self, geometry: Geometry | None = None) -> "Atoms":
        """Its own geometry or a later one, with the same atoms fixed."""
        from ase.constraints import FixAtoms

        atoms = (geometry or self.geometry).atoms()
        atoms.set_constraint(FixAtoms(self.fixed) if self.fixed else None)
        return atoms

    def moved_to(self, geometry: Geometry) -> "Start":
        return self.model_copy(update={"geometry": geometry})


class Scheme(Record):
    """What sets the zero of an energy. Energies of different schemes are never subtracted."""

    program: str
    method: str = Field(description="The functional, or the potential and its version.")
    settings: dict[str, Any] = {}

    @property
    def id(self) -> str:
        return digest(self.model_dump())

    def __str__(self) -> str:
        return ", ".join(
            [self.method, *(f"{name}={value}" for name, value in self.settings.items())]
        )


class Outcome(Record):
    """How one step of a calculation ended."""

    step: str
    state: Verdict
    cause: str = ""
    folder: str = Field("", description="Relative to the campaign's folder, unless imported.")
    energy: float | None = Field(None, description="Raw total energy of the cell.")
    geometry: Geometry | None = None
    basis: dict[str, str] = Field({}, description="Each element's pseudopotential and U.")
    variants: list[Variant] = Field([], description="Of a search, the lowest first.")
    properties: dict[str, float] = Field({}, description="What else the step found, by name.")
    ionic_steps: int = 0
    max_force: float | None = None
    corrections: list[str] = Field([], description="What was changed to get past an error.")
    seconds: float = 0
    versions: dict[str, str] = {}
    details: dict[str, Any] | None = Field(None, description="Of any size; in the JobStore only.")


class Attempt(Record):
    """One handing of a calculation to an executor."""

    submitted: str
    executor: str
    ending: Ending | None = None
    cause: str = ""
    core_hours: float = 0


class Prediction(Record):
    """What the surrogate expected when it picked the candidate."""

    mean: float
    std: float


class Configuration(Record):
    """Where the dopants of a candidate sit."""

    host: str = Field(description="A hash of the host's cell and of the sites on offer.")
    dopant: str
    sites: list[int] = Field(description="Places among those sites, from 0.")


class VacancySite(Record):
    """One cell with an oxygen taken out."""

    calculation: str
    name: str
    multiplicity: int = Field(description="How many of the host's oxygens it stands for.")
    difference: float = Field(description="Its raw energy less the host's.")


class Vacancies(Record):
    """A compound's neutral oxygen vacancies. With a cause, they have no energy."""

    cause: str = ""
    sites: list[VacancySite] = []
    atoms: int = Field(0, description="Of the host's cell.")
    oxygens: int = 0
    units: float = Field(1, description="Formula units in that cell.")
    sampled: bool = Field(False, description="True if some distinct sites were not computed.")
    lowered: float = Field(0, description="How far the defects led the host down.")
    size_change: float | None = Field(None, description="Of the lowest, in twice the cell.")


class Derivation(Record):
    """How the further calculations for one property of a compound have ended."""

    settings: str = Field("", description="A hash of the settings that they were made with.")
    cause: str = Field("", description="Why the property has no value, if it has none.")


class Calculation(Record):
    """One structure, one engine, and all that happened to it."""

    format: int = FORMAT_VERSION
    campaign: str
    id: str = Field(description="A hash of the inputs.")
    kind: Kind
    formula: str
    sites: dict[str, dict[str, str]] | None = Field(
        None, description="Exact shares of A and B; of O too, if it has vacancies."
    )
    state: State = "waiting"
    cause: str = Field("", description="Why there is no energy, or no formation energy.")
    excluded: str = Field("", description="Why its energy must not be set against the elements.")
    engine: str
    origin: Origin
    scheme: Scheme
    scheme_id: str
    scale: Scale = Field(
        description="mp: raw Materials Project energies; mp2020: with its corrections already in; "
        "own: neither, so the references are calculations of the same scheme."
    )
    setup: str = Field(description="A hash of every engine setting that can change a result.")
    settings: dict[str, Any] = {}
    overrides: dict[str, Any] = Field({}, description="Where its settings are not the campaign's.")
    variant: str = Field(
        "", description="Which structure of its formula this is, if one of several."
    )
    start: Start | None = None
    parent: str = Field(
        "", description="Of a defect or other follow-up: the id of the compound that it belongs to."
    )
    configuration: Configuration | None = None
    prediction: Prediction | None = Field(None, description="Of e_form.")
    predictions: dict[str, Prediction] = Field({}, description="Of the goal's other quantities.")
    attempts: list[Attempt] = []
    retried_at: int = Field(0, description="How many attempts there were at the last `retry`.")
    outcomes: list[Outcome] = Field([], description="One for each step; the last is the result.")
    energy: float | None = Field(None, description="Raw total energy; only of a usable result.")
    atoms: int = 0
    e_form: float | None = Field(None, description="eV/atom, derived from `energy`.")
    properties: dict[str, float] = Field({}, description="Others that a campaign can aim at.")
    derivations: dict[str, Derivation] = Field({}, description="By the property's name.")
    vacancies: Vacancies | None = None
    measured_from: str = Field("", description="The reference of its defects' energies.")
    note: str = Field("", description="What must be said beside its numbers.")
    core_hours: float = 0
    folder: str = ""
    reused_from: str = Field("", description="The campaign that computed it, if another one.")
    created: str = Field(default_factory=now)
    ended: str = ""

    @property
    def energy_per_atom(self) -> float | None:
        return None if self.energy is None else self.energy / self.atoms

    @property
    def total(self) -> float:
        """Its energy. Only of one that is done."""
        assert self.energy is not None
        return self.energy

    @property
    def geometry(self) -> Geometry:
        """At its end. Only of one that is done."""
        assert self.outcomes[-1].geometry is not None
        return self.outcomes[-1].geometry

    @property
    def is_perovskite(self) -> bool:
        """Whether it ended as one. Only such a result stands for its formula in a model."""
        return self.state == "done" and bool(self.sites or "lattice_constant" in self.properties)

    def updated(self, **changes: Any) -> "Calculation":
        return self.model_copy(update=changes)

    def reopened(self) -> "Calculation":
        return self.updated(state="waiting", cause="", ended="", retried_at=len(self.attempts))


def scale_key(scheme_id: str, scale: str) -> str:
    """Names the formation energies that may be subtracted from each other."""
    return f"{scheme_id} {scale}"


class Quantity(Record):
    """How a property is shown to people."""

    label: str
    unit: str = ""
    digits: int = 3


class CampaignRecord(Record):
    """A campaign as it was last run."""

    format: int = FORMAT_VERSION
    key: str
    directory: str = Field("", description="Its folder, where other campaigns find its runs.")
    settings: dict[str, Any] = Field({}, description="The campaign file, with its defaults.")
    defaults: dict[str, dict[str, Any]] = Field(
        {}, description="By section, the defaults of its first run, which it keeps."
    )
    site_vasp: dict[str, Any] | None = Field(
        None, description="The VASP settings of its site file; null if they were not recorded."
    )
    setup: str = ""
    engine: str = ""
    scheme: str = Field("", description="The scheme and scale of its results.")
    quantities: dict[str, Quantity] = Field({}, description="The properties that it aims at.")
    candidates: int = Field(0, description="Compositions that passed the screens.")
    stops: int = Field(
        0, description="Each `cancel` adds one, and drivers that see it change stop."
    )
    copy_id: str = Field("", description="Tells the live copy from those that `copy` left behind.")
    refusal: str = Field("", description="The queue's words, while it takes no jobs.")
    refused_since: str = ""


class Verification(Record):
    """What a candidate's further calculations have shown. None of it depends on the hull."""

    candidate: str = Field(description="Its calculation's id.")
    formula: str
    engine: str
    origin: Origin
    calculation: str = Field("", description="The id of the lowest result; empty if there is none.")
    collapsed: bool = Field(False, description="True if it did not stay a perovskite.")
    above_polymorph: float | None = Field(
        None, description="eV/atom above the lowest other structure type."
    )
    values: dict[str, float] = Field({}, description="Properties other than e_form, by name.")
    evidence: list[str] = []
    doubts: list[str] = Field([], description="What keeps it from being confirmed.")


class Judgement(Record):
    """A verification set against the hull as it stands."""

    candidate: str = Field(description="Its calculation's id.")
    formula: str
    verdict: Literal["confirmed", "metastable", "unstable", "inconclusive"]
    e_form: float | None = None
    e_above_hull: float | None = None
    e_above_hull_unit: str = ""
    decomposes_to: str = ""
    engine: str
    origin: Origin
    references: str = ""
    calculation: str = Field("", description="The id of the lowest result.")
    values: dict[str, float] = {}
    evidence: list[str]


class PhaseSet(Record):
    """The phases that compounds compete with."""

    source: str = Field(description="Where they came from.")
    phases: list[tuple[str, str, str, float]] = Field(
        [], description="Formula, structure type, cations and e_form."
    )
    complete: bool = Field(False, description="Whether they are meant to be all that are known.")
    searched: list[str] | None = Field(
        None, description="The chemical systems that were looked up, as Ba-O-Ti; null for all."
    )
    potential: str = Field(
        "",
        description="Of the offline set, the potential's scheme and scale. For any other engine "
        "these phases only say what it must compute.",
    )

    def name(self, engine: str) -> str:
        """As the results of that engine meet them."""
        return self.source + f", by {engine} (incomplete)" * bool(self.potential)


class Summary(Record):
    """What `status` shows, kept because a large campaign takes seconds to rank."""

    results: str = Field(description="Names the results that it was derived from.")
    leaders: list[dict[str, Any]] = []
    judgements: list[Judgement] = []


class Findings(Record):
    """What a campaign has gathered beside its calculations."""

    format: int = FORMAT_VERSION
    key: str
    phase_set: PhaseSet | None = None
    left_to_find: float | None = None
    sources: list[str] = Field([], description="For each, whether the transfer from it holds.")
    verifications: list[Verification] = []
    stopped: str = Field("", description="Why it has stopped short of its budget, if it has.")
    summary: Summary | None = None


class Task(Record):
    """All that a worker needs for one attempt. It holds no secret."""

    directory: Path
    campaign: str
    id: str
    formula: str
    attempt: int
    engine: dict[str, Any]
    start: Start
    time_factor: float = Field(1, description="Grows when an attempt runs out of time.")

    @property
    def ticket(self) -> str:
        """The name of this attempt, known before it is submitted."""
        return f"{self.campaign}-{self.id}-{self.attempt}"


def run_folder(calculation_id: str) -> str:
    return f"runs/{calculation_id[:2]}/{calculation_id}"
