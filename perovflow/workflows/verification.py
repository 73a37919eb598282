"""The recipe that puts a composition to harder tests, and what those tests have shown."""

from contextlib import suppress
from dataclasses import dataclass

from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.screening import balance
from perovflow.engines.choice import potential_of
from perovflow.engines.dft import Dft
from perovflow.errors import InputError
from perovflow.records import Calculation, Geometry, Search, Variant, Verification
from perovflow.structures.cell import Cell
from perovflow.structures.magnetism import MOMENTS, OPPOSED
from perovflow.structures.supercell import MAX_ATOMS
from perovflow.thermo.corrections import mp2020_correction
from perovflow.thermo.stability import RESOLUTION
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import Recipe, ended, lowest
from perovflow.workflows.study import Study
from perovflow.workflows.verdicts import distance

SEARCH = Search(orderings=12, thorough=True)
# eV/atom above the potential's lowest: DFT may rank these the other way.
ORDERING_WITHIN, POLYMORPH_WITHIN = 0.02, 0.06
VARIANTS = 3
TIGHTER = "tighter settings"
SEARCH_COST = 30  # the search with its phonons, in plain relaxations by the potential
# Of the structures that DFT may be asked for, about so many perovskites and others lie low enough.
USUAL_STRUCTURES, USUAL_POLYMORPHS = 2.5, 0.5


def _other_orders(composition: Perovskite, engine: Dft) -> list[str]:
    magnetic = set(MOMENTS) & set(composition.b.floats)
    return sorted({"FM", *OPPOSED} - {engine.magnetic_order}) if magnetic else []


def verification_work(composition: Perovskite, atoms: int, study: Study) -> list[Work]:
    """What `verification` is likely to ask for."""
    engine = study.engine
    search = Work(potential_of(engine), "verification", atoms, SEARCH_COST)
    if not isinstance(engine, Dft):
        return [search]
    count = USUAL_STRUCTURES + USUAL_POLYMORPHS + len(_other_orders(composition, engine)) + 1
    return [search, Work(engine, "verification", atoms, count)]


def _starts(search: Calculation) -> list[tuple[Geometry, str, bool]]:
    """The structures that DFT is to judge, with their names and whether each is a perovskite."""
    assert search.start is not None
    variants = search.outcomes[-1].variants if search.outcomes else []
    ours = [variant for variant in variants if variant.perovskite]
    best = ours[0].energy_per_atom if ours else 0
    near = [v for v in ours if v.energy_per_atom < best + ORDERING_WITHIN][:VARIANTS]
    others = [
        v for v in variants if not v.perovskite and v.energy_per_atom < best + POLYMORPH_WITHIN
    ]
    starts = [(v.geometry, v.name, v.perovskite) for v in near + others[:1] if v.geometry]
    # Where the potential has failed or lost the perovskite, DFT judges for itself.
    return starts if ours else [(search.start.geometry, "start", True), *starts]


def _by_dft(search: Calculation, study: Study, engine: Dft) -> Recipe[list[Calculation]]:
    assert search.sites is not None
    plain = study.continuing()
    structures = yield [plain.of_variant("verification", search, *s) for s in _starts(search)]
    if not (first := lowest([c for c in structures if c.sites])):
        return structures
    magnetic = []
    for order in _other_orders(Perovskite.stored(search.sites), engine):
        with suppress(InputError):  # the cell has no room for it
            other = study.with_settings(prerelax=False, magnetic_order=order)
            magnetic.append(
                other.of_variant("verification", first, first.geometry, f"{order} order")
            )
    magnetic = yield magnetic
    last = lowest([first, *magnetic]) or first
    tight = study.with_settings(**last.overrides | engine.tighter())
    tighter = yield [tight.of_variant("verification", last, last.geometry, TIGHTER)]
    return structures + magnetic + tighter


def verification(candidate: Calculation, study: Study) -> Recipe[Verification]:
    """The potential searches orderings, tilts and other structure types, and computes phonons.

    If the study's engine is DFT, it then judges the lowest structures, the magnetic orders of the
    lowest of those, and at last that with tighter settings.
    """
    assert candidate.sites is not None and candidate.start is not None
    engine, units = study.engine, len(candidate.start.b_sites)
    cell = Cell(atoms=None if units % 4 else 5 * units, max_atoms=MAX_ATOMS)
    searcher = (
        study.with_settings(**potential_of(engine).settings) if isinstance(engine, Dft) else study
    )
    composition = Perovskite.stored(candidate.sites)
    search = searcher.of_formula("verification", composition, cell, None, SEARCH)
    (search,) = yield from ended(search.updated(variant="search"))
    by_dft = (yield from _by_dft(search, study, engine)) if isinstance(engine, Dft) else []
    return Tests(candidate, search, by_dft).shown()


def _corrected(variant: Variant, scale: str) -> float:
    """O-O bonds in a collapsed cell change its correction."""
    if scale != "mp" or variant.geometry is None:
        return variant.energy_per_atom
    atoms = variant.geometry.atoms()
    return variant.energy_per_atom + mp2020_correction(atoms) / len(atoms)


def _per_atom(calculation: Calculation) -> float:
    return calculation.total / calculation.atoms


@dataclass
class Tests:
    """A candidate's ended calculations, put into words."""

    candidate: Calculation
    search: Calculation
    by_dft: list[Calculation]

    def __post_init__(self) -> None:
        self.evidence, self.doubts = list[str](), list[str]()
        self.variants = self.search.outcomes[-1].variants if self.search.outcomes else []
        self.perovskites = [c for c in self.by_dft or [self.search] if c.sites]
        self.tighter = lowest([c for c in self.by_dft if c.variant == TIGHTER])

    def _best(self) -> Calculation | None:
        best, own = self.tighter or lowest(self.perovskites), self.candidate
        comparable = best and own.scheme_id == best.scheme_id
        if best and comparable and (own.e_form or 0) < (best.e_form or 0) - RESOLUTION:
            self.doubts.append("The candidate's own cell is lower than any that was verified.")
            return own
        return best

    def _of_search(self) -> None:
        if not (ours := [variant for variant in self.variants if variant.perovskite]):
            return
        found, tried = self.search.outcomes[-1].properties, ""
        if found.get("orderings_tried", 0) > 1:
            tried = (
                f" of {found['orderings_tried']:.0f} orderings tried, "
                f"which spread over {1000 * found['spread']:.0f} meV/atom"
            )
        self.evidence.append(f"The potential's lowest structure{tried}: {ours[0].name}.")
        frequency, gain = found["softest_mode"], found["soft_mode_gain"]
        modes = f"none unstable; the softest is at {frequency:.1f} THz"
        if gain > 0 or frequency < 0:
            modes = f"a mode at {-frequency:.1f}i THz, which gains {1000 * gain:.1f} meV/atom"
        self.evidence.append(f"Phonons by the potential: {modes}.")
        self.doubts += ["A larger cell has a lower structure."] * (gain > RESOLUTION)

    def _of_dft(self, best: Calculation) -> None:
        runs = [c for c in self.by_dft if c.sites and c.state == "done" and c.variant != TIGHTER]
        others = [f"{c.variant} {1000 * (_per_atom(c) - _per_atom(best)):+.0f}" for c in runs]
        if others:
            self.evidence.append(f"By DFT, in meV/atom from the result: {'; '.join(others)}.")
        if best is self.tighter and (before := lowest(runs)):
            change = _per_atom(best) - _per_atom(before)
            self.evidence.append(f"Tighter settings move it by {1000 * change:+.1f} meV/atom.")
            if abs(change) > 2 * RESOLUTION:
                self.doubts.append("The energy is not converged in the settings.")

    def _above_polymorph(self, best: Calculation) -> float | None:
        """The potential's gap is evidence only, where DFT gives the verdict."""
        ours, others = ([v for v in self.variants if v.perovskite == k] for k in (True, False))
        computed = lowest([c for c in self.by_dft if not c.sites])
        if computed and computed.e_form is not None:
            name, gap, by = computed.variant, (best.e_form or 0) - computed.e_form, "DFT"
        elif others and ours:
            first, other = (_corrected(v[0], self.search.scale) for v in (ours, others))
            name, gap, by = others[0].name, first - other, "the potential"
        else:
            self.evidence.append("No other structure type fits its radii and its cell.")
            return None
        said = f"By {by} it lies {distance(gap)} the lowest other structure type ({name})."
        self.evidence.append(said)
        return gap if by == "DFT" or not self.by_dft else None

    def _of_candidate(self, best: Calculation) -> None:
        candidate = self.candidate
        if (guess := candidate.prediction) and candidate.e_form is not None:
            self.evidence.append(
                f"Predicted e_form {guess.mean:.3f} ± {guess.std:.3f}; "
                f"computed {candidate.e_form:.3f}."
            )
        if best.scheme_id == candidate.scheme_id and candidate.e_form is not None:
            change = distance((best.e_form or 0) - candidate.e_form)
            self.evidence.append(f"Its verified formation energy lies {change} the first result.")
        assert candidate.sites is not None
        ions = balance(Compositions.of([Perovskite.stored(candidate.sites)]))
        if not ions.charge_neutral[0]:
            self.evidence.append(
                f"Its charges do not balance: they sum to {-ions.missing[0]:+.2g} for each ABO3."
            )

    def shown(self) -> Verification:
        best, judge = self._best(), (self.by_dft or [self.search])[0]
        self.doubts += [
            f"{c.variant} ({c.id}) is {c.state}: {c.cause}"
            for c in [self.search, *self.by_dft]
            if c.state not in ("done", "not_perovskite")
        ]
        lost = [c for c in self.perovskites if c.state == "not_perovskite"]
        collapsed, gap = bool(lost) and lost == self.perovskites, None
        if collapsed:
            self.evidence.append(f"It does not stay a perovskite: {lost[0].cause}.")
        elif best and best.e_form is not None:
            self.evidence.append("It is still a perovskite.")
            for c in lost:
                later = c.variant == TIGHTER or c.variant.endswith(" order")
                said = f"With {c.variant} it is none: {c.cause}."
                (self.doubts if later else self.evidence).append(said)
            self._of_search()
            self._of_dft(best)
            gap = self._above_polymorph(best)
            self._of_candidate(best)
            self.evidence += [f"{best.note}."] * bool(best.note)
        return Verification(
            candidate=self.candidate.id,
            formula=self.candidate.formula,
            engine=judge.engine,
            origin=judge.origin,
            calculation=best.id if best else "",
            collapsed=collapsed,
            above_polymorph=gap,
            evidence=self.evidence,
            doubts=self.doubts,
        )
