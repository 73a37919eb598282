"""The energy that it takes to remove a neutral oxygen atom, as the mean over the cell's oxygens.

The study's option `vacancies` has the settings.
"""

import math
from collections.abc import Sequence
from typing import Any

from perovflow.properties.base import Counts, Property
from perovflow.records import Calculation, Vacancies, digest
from perovflow.thermo.heights import Row
from perovflow.thermo.vacancies import SUMMARY
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import Recipe
from perovflow.workflows.study import Study
from perovflow.workflows.vacancy import VacancySettings, vacancies

DISTINCT_IN_UNDOPED = 2  # oxygens of a tilted ABO3: the apical one and the equatorial


def _settings(study: Study) -> VacancySettings:
    return study.options.get("vacancies") or VacancySettings()


def _recipe(compound: Calculation, study: Study) -> Recipe[Vacancies]:
    return vacancies(compound, study, _settings(study))


class VacancyEnergy(Property):
    def settings(self, study: Study) -> str:
        return digest(_settings(study).departures())

    def work(self, compounds: Sequence[tuple[Counts, int]], study: Study) -> list[Work]:
        settings, works = _settings(study), []
        for counts, atoms in compounds:
            times = math.ceil(0.9 * settings.atoms / atoms)
            sites = settings.sites if len(counts) > 3 else min(settings.sites, DISTINCT_IN_UNDOPED)
            # Beside the sites, the supercell and the refilled defect.
            works.append(Work(study.engine, "vacancy", times * atoms, sites + 1 + (times > 1)))
            works += [Work(study.engine, "vacancy", 2 * times * atoms, 2)] * settings.size_check
        return works

    def _changes(self, compound: Calculation, value: Any) -> dict[str, Any]:
        """The raw differences are stored, since a lower O2 may yet arrive."""
        return {"vacancies": value}

    def columns(
        self, compound: Calculation, study: Study, results: Sequence[Row]
    ) -> dict[str, Any]:
        found = {name: compound.properties.get(name) for name in SUMMARY}
        return found | {"measured_from": compound.measured_from}


VACANCY_ENERGY = VacancyEnergy(
    SUMMARY[0], "eV/vacancy", "Oxygen vacancy energy", _recipe, guess="reduction", digits=2
)
