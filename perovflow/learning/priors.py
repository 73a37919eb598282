"""What is known of a compound before any of the user's rows: oxides, and the starter table."""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np

from perovflow.chemistry.composition import Compositions
from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.screening import balance
from perovflow.learning.description import Described
from perovflow.learning.features import Floats, descriptors, element_table, site_shares, strain
from perovflow.learning.gp import tensor
from perovflow.learning.reduction import vacancy_guess
from perovflow.learning.regression import Expectation, Regression
from perovflow.thermo.hull import Hull, Mixtures
from perovflow.thermo.oxygen import oxygen_potential
from perovflow.thermo.phases import data_rows, hull_of, shipped_phases

HOT_AIR = (1073, 0.21)  # K, atm: where a fuel cell's electrode works
STAND_INS = {"Ra": "Ba", "Am": "Sm"}  # the potential knows no oxides of these
TUNING_FILE = "starter.json"


@dataclass(frozen=True)
class Knowledge:
    """A saved model holds its own copy, so that newer shipped tables cannot change its answers."""

    elements: Floats
    binaries: Hull
    oxides: Hull | None = None
    starter: Regression | None = None
    vacancies: bool = True  # whether to guess at them too

    def describe(self, compositions: Compositions, many: int = 0) -> Described:
        columns = tuple((site, STAND_INS.get(e, e)) for site, e in compositions.columns)
        known = replace(compositions, columns=columns)
        shares, mixtures = site_shares(compositions), Mixtures.of_perovskites(known)
        ions = balance(compositions)
        binaries = self.binaries.within(mixtures.symbols)
        lowest = binaries.lowest(mixtures)
        energies = {"binaries": lowest.energies, "strain": strain(ions)}
        if self.vacancies:
            energies["reduction"] = vacancy_guess(known, binaries, lowest.energies)
        if self.oxides:
            gas = Hull.of([("O2", {"O": 1}, oxygen_potential(*HOT_AIR))])
            near = binaries + self.oxides.within(mixtures.symbols)
            energies["oxides"] = (lowest := near.lowest(mixtures, start=lowest)).energies
            energies["hot"] = (near + gas).lowest(mixtures, start=lowest).energies
        rows = Described(shares, descriptors(compositions, ions, shares, self.elements), energies)
        return (
            rows.with_e_form(self.starter.predict(rows, False, many)[0]) if self.starter else rows
        )


@cache
def _phases() -> Knowledge:
    phases = shipped_phases()
    binaries = hull_of(p for system, listed in phases.items() if len(system) == 1 for p in listed)
    oxides = hull_of(p for listed in phases.values() for p in listed)
    return Knowledge(element_table(), binaries, oxides)


def fitted_starter(tune: bool) -> Regression:
    """Tuning takes seconds, so its result ships beside the table."""
    table = data_rows("starter.csv")
    rows = _phases().describe(Compositions.of([parse_formula(row[0]) for row in table]))
    target = np.array([float(row[1]) for row in table])
    expected = Expectation("oxides")
    if tune:
        return Regression.fit(rows, target, element_table(), expected)
    saved = json.loads((files("perovflow") / "data" / TUNING_FILE).read_bytes())
    blank = Regression.fit(rows[:0], target[:0], element_table(), expected)
    process = replace(
        blank.process,
        deviations=tensor(saved.pop("deviations")),
        anchors=rows.inputs([], centre := np.array(saved.pop("centre"))),
        weights=tensor(saved.pop("weights")),
    )
    return replace(blank, **saved, centre=centre, process=process)


def starter_tuning(starter: Regression) -> str:
    """What `fitted_starter` needs to give the same means at once."""
    assert starter.base == Expectation("oxides")
    arrays = {"deviations": starter.process.deviations, "weights": starter.process.weights}
    lists = {
        name: values.tolist() for name, values in (arrays | {"centre": starter.centre}).items()
    }
    return json.dumps({"offset": starter.offset, "unit": starter.unit} | lists) + "\n"


@cache
def shipped_knowledge(starter: bool = True) -> Knowledge:
    """Without `starter`, only the binary oxides."""
    known = _phases()
    return replace(known, starter=fitted_starter(False)) if starter else replace(known, oxides=None)
