"""The loop, with a table as the oracle."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from perovflow.campaign.file.picks import Picks
from perovflow.chemistry.listing import with_true_formulas
from perovflow.commands.destinations import writes
from perovflow.commands.training import Sources, read_sources
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.learning.advisor import Advice, Advisor, Indices, Situation
from perovflow.learning.dataset import Dataset, dataset
from perovflow.learning.features import Floats
from perovflow.learning.goal import Goal, constraint, objective
from perovflow.learning.registered import DEFAULT, for_loops
from perovflow.learning.surrogate import Describer
from perovflow.properties.registry import first_guess
from perovflow.settings import names, validated
from perovflow.tables.reading import Tabular, read_table
from perovflow.tables.writing import beside, write_table
from perovflow.thermo.units import per_atom

log = logging.getLogger(__name__)


def batches(
    rows: Dataset,
    describer: Describer,
    goal: Goal,
    sizes: Sequence[int],
    seed: int,
    potential: Callable[[Indices], Floats] | None = None,
    shortlist: int = Picks().shortlist,
    model: str = DEFAULT,
) -> Iterator[list[Advice]]:
    """The picks of each batch. A row's values are seen only after it has been picked."""
    random, described = np.random.default_rng(seed), describer.describe_rows(rows)
    expected = {name: describer.expected(name, first_guess(name)) for name in goal.quantities}
    advisor = Advisor(goal, describer, expected, model)
    picked, e_form, none = list[int](), np.full(len(rows), np.nan), np.zeros(0, dtype=np.intp)
    for size in sizes:
        order = np.append(picked, np.setdiff1d(np.arange(len(rows)), picked)).astype(np.intp)
        free = np.arange(len(picked), len(rows))
        values = {k: np.append(rows.targets[k][picked], free * np.nan) for k in goal.quantities}
        now = Situation(described[order], values, free, none, none)
        if potential:
            if len(wanted := order[advisor.shortlist(now, e_form[order], size, shortlist, random)]):
                e_form[wanted] = np.nan_to_num(potential(wanted), nan=np.inf)
            advised = advisor.advise_with_potential(now, e_form[order], size, random)
        else:
            advised = advisor.advise(now, size, random)
        yield (picks := [Advice(int(order[a.row]), a.predictions, a.chance) for a in advised.picks])
        picked += [advice.row for advice in picks]


def _by_potential(rows: Dataset, directory: Where | None) -> Callable[[Indices], Floats]:
    from perovflow.commands.relax import relax

    if (perovskites := rows.perovskites) is None:
        raise InputError("The potential needs a table with formulas.")
    return lambda wanted: relax([perovskites[k] for k in wanted], directory=directory)[
        "e_form"
    ].to_numpy()


@writes(output="table")
def replay(
    table: Tabular,
    target: str | Sequence[str],
    budget: int = 100,
    batch: int = 10,
    seed: int = 0,
    output: Where | None = None,
    sources: Sources = (),
    features: str | Sequence[str] = (),
    constraints: Sequence[str] = (),
    rule: str = "auto",
    threshold: float | None = None,
    starter: bool = True,
    potential: bool = False,
    directory: Where | None = None,
    model: str = DEFAULT,
) -> pd.DataFrame:
    """The rows that a campaign would have picked, in order, to get a low target.

    A target may be 'max COLUMN', and there may be two. A constraint is 'COLUMN <= 1'. With
    `potential`, that runs on a wider shortlist first; `directory` keeps its runs.
    `model` names the surrogate.
    """
    if budget < 1 or batch < 1 or seed < 0:
        raise InputError("The budget and the batch must be at least 1, and the seed at least 0.")
    targets = [target] if isinstance(target, str) else target
    windows = [
        constraint(text)
        for text in ([constraints] if isinstance(constraints, str) else constraints)
    ]
    known_by = [
        *targets,
        *(objective(text)[0] for text in targets),
        *dict(windows),
        *names(features),
    ]
    read = read_table(table, ["formula", *dict.fromkeys(known_by)])
    # A column may itself be called "max strain".
    objectives = [(text, 1.0) if read.find(text) else objective(text) for text in targets]
    headings = {}
    for name, _ in [*objectives, *windows]:
        read, headings[name] = per_atom(read, written := read.heading(name))
        if headings[name] != written and (threshold is not None or name in dict(windows)):
            raise InputError(
                f"{read.source}: '{written}' is for each formula unit, so one limit cannot serve "
                "all its rows. Give the column for each atom."
            )
    goal = validated(Picks, {"rule": rule, "threshold": threshold}).goal(
        [(headings[name], sign) for name, sign in objectives],
        [(headings[name], window) for name, window in windows],
    )
    listed = dataset(read, goal.quantities, names(features))
    rows = listed.first_of_each(
        np.lexsort((goal.points(listed.targets)[:, 0], ~goal.met(listed.targets)))
    )
    if len(rows) < len(listed):
        log.info("%d rows repeat a compound; its best is used.", len(listed) - len(rows))
    if budget > len(rows):
        log.info("The table has only %d distinct rows.", len(rows))
    sizes = [
        len(range(k, min(k + batch, budget, len(rows))))
        for k in range(0, min(budget, len(rows)), batch)
    ]
    describer = Describer.of(rows, read_sources(sources, rows), starter, first_guess)
    oracle = _by_potential(rows, directory) if potential else None
    made = batches(rows, describer, goal, sizes, seed, oracle, model=for_loops(model))
    picks = [(number, advice) for number, found in enumerate(made, 1) for advice in found]
    guesses = np.array([advice.predictions[rows.heading] for _, advice in picks])
    numbers = np.array([number for number, _ in picks])
    guesses[numbers == 1] = np.nan  # before any result the scale of the target is not known
    given = rows.table.only(np.array([advice.row for _, advice in picks])).frame()
    given = with_true_formulas(given)
    result = beside(given, batch=numbers, predicted=guesses[:, 0], predicted_std=guesses[:, 1])
    write_table(result, output)
    return result
