"""The methods paragraph, from the stored settings and from what the calculations recorded."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from perovflow.engines.calculators import BUILT_IN
from perovflow.properties.vacancy_energy import VACANCY_ENERGY
from perovflow.records import Calculation
from perovflow.reporting.privacy import public
from perovflow.reporting.snapshot import DOPANT, HULL, Snapshot
from perovflow.reporting.wording import counted, listed
from perovflow.yamlfile import read_yaml

RULES = {
    "improvement": "expected improvement",
    "confidence": "a confidence bound",
    "thompson": "Thompson sampling",
    "probability": "their probability of passing a threshold",
    "front": "the expected gain in their Pareto front",
}
CITATIONS = Path(__file__).with_name("assets") / "citations.yaml"


def flattened(settings: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, str]]:
    """Each setting that has a value, by its dotted name."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{within}{key}.")
        elif value not in (None, [], ""):
            yield within + key, ", ".join(map(str, value if isinstance(value, list) else [value]))


def _kpoints(settings: Mapping[str, Any]) -> str:
    if spacing := settings["incar"].get("KSPACING"):
        return f"a k-point spacing of {spacing} Å⁻¹"
    if isinstance(given := settings["kpoints"], list):
        kind = "Γ-centred" if settings.get("gamma_centred", True) else "Monkhorst-Pack"
        return f"a {'×'.join(map(str, given))} {kind} mesh"
    density = given or "64 (relaxations) or 100 (static runs)"
    return f"{density} k-points per Å⁻³ of reciprocal cell"


class Methods:
    """`references` are numbered as `text` cites them."""

    def __init__(self, seen: Snapshot) -> None:
        self.seen, self._cited = seen, dict[str, int]()
        self.text = " ".join(self._sentences())
        citations = read_yaml(CITATIONS)
        self.references = [citations[key] for key in self._cited]

    def _cite(self, *keys: str) -> str:
        numbers = [self._cited.setdefault(key, len(self._cited) + 1) for key in keys]
        return f"[{', '.join(map(str, sorted(numbers)))}]"

    def _potential(self, model: str, name: str) -> str:
        if model in BUILT_IN:
            return f"the machine-learned potential {name} {self._cite('sevennet')}"
        return f"the ASE calculator {name}"

    def _engine(self, one: Calculation) -> str:
        scheme, settings = one.scheme, one.settings
        chosen = ", ".join(map(" = ".join, flattened(public(scheme.settings))))
        chosen = f" ({chosen})" * bool(chosen)
        limit = settings.get("fmax") or -settings.get("incar", {}).get("EDIFFG", -0.05)
        forces = f", to forces under {limit:g} eV/Å" * (limit > 0 and one.origin != "imported")
        if one.origin == "potential":
            potential = self._potential(settings["model"], scheme.method)
            return f"{potential}{chosen}, not with DFT{forces}"
        program = self._cite(*(("vasp", "vasp_paw") if scheme.program == "vasp" else ("gpaw",)))
        text = f"DFT in {scheme.program.upper()} {program}, the PAW method {self._cite('paw')} "
        text += f"and the {scheme.method} functional"
        if (functional := scheme.method.lower()) in ("pbe", "pbesol", "r2scan"):
            text += f" {self._cite(functional)}"
        return text + chosen + forces

    def _dft(self, one: Calculation) -> Iterator[str]:
        alike = (c for c in self.seen.whole.values() if c.engine == one.engine)
        ends = (
            c.outcomes[-1] for c in alike if (c.scheme_id, c.setup) == (one.scheme_id, one.setup)
        )
        if bases := sorted({text for end in ends for text in end.basis.values()}):
            hubbard = any("U=" in text and "LDAUTYPE" not in text for text in bases)
            form = f", with U in Dudarev's form {self._cite('dudarev')}," if hubbard else ""
            yield f"The PAW data{form} included {'; '.join(bases)}."
        if one.origin == "imported":
            return
        if one.scheme.program == "vasp":
            mesh = _kpoints(one.settings)
            yield f"The inputs came from atomate2 {self._cite('atomate2')}, with {mesh}."
        order = one.settings["magnetic_order"]
        start = "ferromagnetic" if order == "FM" else f"{order}-type antiferromagnetic"
        yield f"Magnetic ions started {start}."
        if first := one.settings["prerelax"]:
            model = first["model"]
            yield f"Cells were first relaxed with {self._potential(model, model)}."

    def _computed(self, one: Calculation, lead: str) -> Iterator[str]:
        yield f"{lead} with {self._engine(one)}."
        if one.origin != "potential":
            yield from self._dft(one)
        if one.scale == "own":
            yield "Formation energies refer to elements of the same settings, with no correction."
        else:
            yield (
                f"Formation energies refer to the Materials Project's elements {self._cite('mp')}, "
                f"with its 2020 corrections {self._cite('mp2020')}."
            )

    def _screens(self) -> Iterator[str]:
        screens = self.seen.settings.get("screens") or {}
        tests = ["charge balance"] * bool(screens.get("charge_neutral"))
        if t := screens.get("t"):
            tests.append(f"a tolerance factor of {t[0]:g} to {t[1]:g} {self._cite('goldschmidt')}")
        if mu := screens.get("mu"):
            tests.append(f"an octahedral factor of {mu[0]:g} to {mu[1]:g}")
        if tau := screens.get("tau"):
            tests.append(f"τ under {tau:g} {self._cite('bartel')}")
        if tests:
            radii = f", from Shannon's radii {self._cite('shannon')}" if t or mu or tau else ""
            yield f"The candidates had passed screens for {listed(tests)}{radii}."

    def _search(self) -> Iterator[str]:
        seen, goal = self.seen, self.seen.aim
        yield (
            f"Active learning with a Gaussian process {self._cite('gp')} picked "
            f"{len(seen.picks):,} of {counted(seen.record.candidates, 'candidate')}, by "
            f"{RULES['front' if len(goal.objectives) == 2 else goal.rule]} "
            f"(seed {seen.settings['seed']})."
        )
        if draws := seen.settings.get("draws"):
            yield f"The first {draws} of each number of dopants were drawn at random instead."
        yield from self._screens()

    def _results(self) -> Iterator[str]:
        rows = self.seen.results
        if (one := self.seen.whole[rows["id"][0]]).scheme.program == "table":
            yield f"The ranked values were imported from the table {one.scheme.method}."
        elif one.origin == "imported":
            yield from self._computed(one, "The ranked results were imported from runs")
        else:
            sizes = " to ".join(map(str, sorted({rows["atoms"].min(), rows["atoms"].max()})))
            yield from self._computed(one, f"Cells of {sizes} atoms were relaxed")

    def _defects(self) -> Iterator[str]:
        seen = self.seen
        if not (zeros := sorted(set(seen.results["measured_from"].dropna()))):
            return
        if DOPANT in seen.goal.objectives:
            yield "Doped cells kept the lattice of the relaxed host."
            yield from (f"Energies for each dopant are measured from {zero}." for zero in zeros)
            return
        if VACANCY_ENERGY.name in seen.goal.quantities:
            cell = seen.settings["vacancies"]
            yield (
                f"Neutral oxygen vacancies were relaxed in fixed cells of at least {cell['atoms']} "
                f"atoms, on up to {counted(cell['sites'], 'distinct site')}, and averaged."
            )
        yield from (f"Vacancy energies are measured from {zero}." for zero in zeros)

    def _hull(self) -> Iterator[str]:
        conditions = self.seen.settings.get("conditions") or {}
        kelvin = conditions.get("temperature")
        gas = f"open to oxygen at {kelvin:g} K and {conditions['po2']:g} atm" if kelvin else ""
        caveat = ", so true heights may be greater" * (not self.seen.hull_is_complete)
        yield (
            f"The convex hull, {gas or 'at 0 K'}, is of the campaign's own results and of "
            f"{self.seen.phase_set}{caveat}."
        )
        if gas:
            yield "Heights are in eV for each cation."

    def _verified(self) -> Iterator[str]:
        by_engine: dict[str, list[Calculation]] = {}
        for judged in self.seen.judgements.values():
            if one := self.seen.whole.get(judged.calculation):
                by_engine.setdefault(judged.engine, []).append(one)
        for engine, (one, *more) in by_engine.items():
            tests = (
                "the potential searched orderings, tilts and other structure types, "
                "and computed phonons"
            )
            if DOPANT in self.seen.goal.objectives:
                tests = "each was relaxed from shaken starts, and again with its dopants undone"
            yield f"To verify {counted(1 + len(more), 'candidate')}, {tests}."
            if engine != self.seen.record.engine:
                yield from self._computed(one, "Their final energies were computed")
            elif one.origin == "dft":
                yield "The lowest were computed again by DFT, with tighter settings."

    def _software(self) -> Iterator[str]:
        seen = self.seen
        if (seen.table["origin"] != "imported").any():
            queued = seen.record.settings.get("executor", {}).get("type") == "fireworks"
            yield (
                f"perovflow ran the calculations through jobflow {self._cite('jobflow')}"
                + (f" and FireWorks {self._cite('fireworks')}" if queued else "")
                + f", with ASE {self._cite('ase')} and pymatgen {self._cite('pymatgen')}."
            )
        steps = (step for c in seen.whole.values() for step in c.outcomes)
        if used := {f"{name} {v}" for step in steps for name, v in step.versions.items() if v}:
            yield f"The calculations record {listed(sorted(used))}."
        yield f"perovflow {version('perovflow')} wrote this report."

    def _sentences(self) -> Iterator[str]:
        seen = self.seen
        if len(seen.picks):
            yield from self._search()
        if seen.results.empty:
            yield "No calculation has a result to rank yet."
        else:
            yield from self._results()
            yield from self._defects()
        if seen.results[HULL].notna().any():
            yield from self._hull()
        yield from self._verified()
        yield from self._software()
