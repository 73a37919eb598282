"""The VASP engine. Its slow imports wait until a step runs."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from perovflow.engines.base import Step
from perovflow.engines.vasp.settings import VaspSettings
from perovflow.records import Outcome, Start

LOST_MOMENT = 0.05  # μB


class Vasp(VaspSettings):
    """By default the Materials Project's GGA and GGA+U, with a limit on forces."""

    section: ClassVar[str] = "vasp"
    slow_import: ClassVar[str] = "perovflow.engines.vasp.running"

    def dft_steps(self, start: Start) -> list[str]:
        # VASP keeps the plane waves of the cell that it began with, so a cell is relaxed twice.
        return ["relax", "static"] if start.fixed_cell else ["relax", "relax2", "static"]

    def run_dft(self, step: Step) -> Outcome:
        from perovflow.engines.vasp.running import run_step

        if step.name == "static" and not self.relax_with_u:
            step = replace(step, start=self._with_lost_moments(step.start))
        return run_step(self.for_step(step.name), step)

    def _with_lost_moments(self, start: Start) -> Start:
        """U may bring out moments that were lost without it, but not from a start at zero."""
        if any(abs(moment) > LOST_MOMENT for moment in start.geometry.moments or ()):
            return start
        fresh = start.geometry.model_copy(update={"moments": None})
        return self.with_moments(start.moved_to(fresh))

    def descriptors(self, step: Step) -> dict[str, float]:
        from perovflow.engines.vasp.electronic import electronic_descriptors
        from perovflow.engines.vasp.inputs import vasp_order

        order = vasp_order(step.start)
        return electronic_descriptors(step.folder, [order.index(k) for k in step.start.dopants])

    def task_document(self, folder: Path) -> Any:
        from perovflow.engines.vasp.running import task_document

        return task_document(folder)

    def dft_problems(self, elements: Collection[str]) -> list[str]:
        from perovflow.engines.vasp.potcars import potcar_problems

        return self.unknown_potcars(elements) or potcar_problems(self, elements)
