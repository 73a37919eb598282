"""Turns any recipe into a jobflow flow, with a job for each step of each calculation.

The flow is dynamic. One job runs the recipe as far as the results so far allow, and replaces itself
with the calculations that come next and another job like itself. Records travel between jobs as
JSON text, in which jobflow finds no class to import.
"""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol

from jobflow import Flow, Job, OutputReference, Response, job

from perovflow.engines.choice import load_engine
from perovflow.errors import PerovflowError
from perovflow.execution.steps import step_outcome
from perovflow.records import Calculation, Outcome, Task, now, run_folder
from perovflow.structures.files import to_pymatgen
from perovflow.workflows.attempts import UNFINISHED
from perovflow.workflows.derived import derived
from perovflow.workflows.recipes import Recipe
from perovflow.workflows.study import Study

if TYPE_CHECKING:
    from pymatgen.core import Structure

DFT_FOLDER = "relax.perovflow"


class RecipeSource(Protocol):
    """A jobflow Maker, from which each job gets the recipe anew."""

    name: str

    def study(self, first: Calculation) -> Study: ...

    def first(self, structure: "Structure | str") -> Calculation:
        """The calculation that the recipe begins with."""

    def recipe(self, first: Calculation, study: Study) -> Recipe[Any]: ...

    def output(self, value: Any, study: Study, ended: list[Calculation]) -> dict[str, Any]:
        """From what the recipe returned. Raises PerovflowError if that is no result."""


def _named(made: Job, name: str) -> Job:
    made.name = name
    return made


@job
def build_supercell(maker: RecipeSource, structure: "Structure | str") -> dict[str, Any]:
    first = maker.first(structure)
    assert first.start is not None
    return {"calculation": first.model_dump_json(), "structure": to_pymatgen(first.start.atoms())}


@job
def run_step(calculation: str, name: str, previous: str | None) -> dict[str, Any]:
    """One step of an engine. After one that gave no result, it only hands that outcome on."""
    c, before = (
        Calculation.model_validate_json(calculation),
        previous and Outcome.model_validate_json(previous),
    )
    if before and before.state != "done":
        return {"outcome": previous}
    assert c.start is not None
    start = c.start.moved_to(before.geometry) if before and before.geometry else c.start
    engine = load_engine(c.settings)
    with ExitStack() as stack:
        kept = name != "prerelax" and engine.origin == "dft"
        directory = (
            Path.cwd() / DFT_FOLDER if kept else Path(stack.enter_context(TemporaryDirectory()))
        )
        # As a further attempt, a rerun in the same folder takes a result or a CONTCAR from there.
        attempt = 1 + len(list((directory / run_folder(c.id)).glob(f"*-{name}")))
        own = {"id": c.id, "formula": c.formula, "engine": c.settings, "start": c.start}
        task = Task(directory=directory, campaign="flow", attempt=attempt, **own)
        outcome = step_outcome(task, name, start)
    folder = directory / outcome.folder
    if outcome.state in UNFINISHED:
        raise PerovflowError(f"{c.formula}, {name}: {outcome.cause}. Rerun this job; see {folder}.")
    outcome = outcome.model_copy(update={"details": None, "folder": str(folder) * kept})
    return {
        "outcome": outcome.model_dump_json(),
        "state": outcome.state,
        "energy": outcome.energy,
        "structure": outcome.geometry and to_pymatgen(start.atoms(outcome.geometry)),
        "dir_name": outcome.folder,
        "task_document": engine.task_document(folder) if kept and outcome.state == "done" else None,
    }


@job
def formation_energy(
    calculation: str, outcomes: list[str], references: list[str]
) -> dict[str, Any]:
    """The calculation's record, with all that is derived from its steps and its elements."""
    steps = [Outcome.model_validate_json(text) for text in dict.fromkeys(outcomes)]
    last = steps[-1]
    c = Calculation.model_validate_json(calculation).updated(
        outcomes=steps,
        state=last.state,
        cause=last.cause,
        energy=last.energy if last.state == "done" else None,
        folder=last.folder,
        ended=now(),
    )
    c = derived(c, [Calculation.model_validate_json(text) for text in references])
    said = c.model_dump(include={"formula", "variant", "state", "energy", "e_form", "cause"})
    return said | {"calculation": c.model_dump_json()}


def calculation_flow(calculation: Calculation, references: list[str | OutputReference]) -> Flow:
    """Its output is the finished record."""
    assert calculation.start is not None
    text, steps = calculation.model_dump_json(), list[Job]()
    title = ", ".join(filter(None, [calculation.formula, calculation.variant]))
    for name in load_engine(calculation.settings).steps(calculation.start):
        previous = steps[-1].output["outcome"] if steps else None
        steps.append(_named(run_step(text, name, previous), f"{name} {title}"))
    last = formation_energy(text, [step.output["outcome"] for step in steps], references)
    jobs: list[Job | Flow] = [*steps, _named(last, f"formation energy {title}")]
    return Flow(jobs, last.output["calculation"], name=title)


@job
def next_stage(maker: RecipeSource, first: str, results: list[str]) -> Any:
    ended = {c.id: c for c in map(Calculation.model_validate_json, results)}
    references = [c for c in ended.values() if c.kind == "reference"]
    study = maker.study(start := Calculation.model_validate_json(first))
    recipe = maker.recipe(start, study)
    try:
        wanted = next(recipe)
        while all(c.id in ended for c in wanted):
            wanted = recipe.send([ended[c.id] for c in wanted])
    except StopIteration as end:
        return maker.output(end.value, study, list(ended.values()))
    elements = [
        calculation_flow(c, []) for c in study.references(wanted, references) if c.id not in ended
    ]
    known = [c.model_dump_json() for c in references] + [flow.output for flow in elements]
    new = {c.id: c for c in wanted if c.id not in ended}
    flows = elements + [calculation_flow(c, known) for c in new.values()]
    following = next_stage(maker, first, [*results, *(flow.output for flow in flows)])
    return Response(replace=Flow([*flows, _named(following, "next stage")], following.output))


def recipe_flow(maker: RecipeSource, structure: "Structure | str", last: Any) -> Flow:
    """`last` makes the job that gives the flow's output, from what the maker's `output` returned.

    The flow has that job's uuid, so `run_locally` has the result under the flow's own uuid.
    """
    built = _named(build_supercell(maker, structure), "build supercell")
    stages = _named(next_stage(maker, built.output["calculation"], []), "next stage")
    final = _named(last(stages.output), maker.name)
    return Flow([built, stages, final], final.output, name=maker.name, uuid=final.uuid)
