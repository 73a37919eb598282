"""Compares the default small-data model with nine classical ones, on any table."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed

from perovflow.commands.destinations import writes
from perovflow.errors import InputError, did_you_mean
from perovflow.files import Where
from perovflow.learning.dataset import Dataset, dataset, numeric_columns
from perovflow.learning.small.model import MOST_ROWS, group_heading, labels
from perovflow.learning.validation import errors
from perovflow.papers.bench import MODELS, Bench, indicators
from perovflow.papers.comparison_figures import curve_figure, parity_figure, shap_figure
from perovflow.papers.feature_selection import require_shap, shap_values
from perovflow.papers.splits import Split, column_split, random_splits
from perovflow.reporting.canvas import save_figure
from perovflow.settings import names
from perovflow.structures.glossary import needs_dft
from perovflow.tables.reading import Table, Tabular, read_table
from perovflow.tables.writing import write_table

log = logging.getLogger(__name__)

FEWEST_ROWS = 5  # to train on
Names = str | Sequence[str]


def _models(given: Names) -> list[str]:
    known = {name.lower(): name for name in MODELS}
    for name in (asked := names(given)):
        if name.lower() not in known:
            hint = did_you_mean(name, MODELS) or f" The models are {', '.join(MODELS)}."
            raise InputError(f"unknown model '{name}'.{hint}")
    return list(dict.fromkeys(known[name.lower()] for name in asked)) or list(MODELS)


def _rows(table: Table, target: str, features: Names, others: list[str], before: bool) -> Dataset:
    if (repeated := table.cells.duplicated().to_numpy()).any():
        log.warning("%d rows repeat another in every column, and are left out.", repeated.sum())
    table = dataset(table.only(~repeated), [target], with_formulas=False).table
    if len(table) > MOST_ROWS:
        raise InputError(
            f"{table.source} has {len(table):,} rows, and `compare` is for up to {MOST_ROWS:,}. "
            "Take a sample, or use `train`."
        )
    chosen = [table.heading(name) for name in names(features)]
    chosen = chosen or numeric_columns(table, [table.heading(target), *others])
    if not (chosen := [name for name in chosen if not (before and needs_dft(name))]):
        known = " that is known before DFT" * before
        raise InputError(f"{table.source} has no numeric column{known} to learn from.")
    return dataset(table, [target], chosen, with_formulas=False)


def _stages(
    splits: list[Split], groups: np.ndarray, new: str, sizes: Sequence[int]
) -> dict[int, list[Split]]:
    """The splits for each number of the new group's training rows."""
    if not (own := groups == new).any():
        listed = ", ".join(np.unique(groups)[:20])
        raise InputError(f"No row is of the group '{new}'. The groups are {listed}.")
    if not any(own[split.test].any() for split in splits):
        raise InputError(f"No test row is of the group '{new}'.")
    most = min(int(own[split.train].sum()) for split in splits)
    if not all(0 <= size <= most for size in sizes):
        raise InputError(f"The sizes must be from 0 to {most}, the training rows of {new}.")
    counts = sorted(set(sizes or [0, min(3, most), (min(3, most) + most) // 2, most]))
    return {count: [split.with_first(count, own) for split in splits] for count in counts}


def _errors(predictions: pd.DataFrame, grouped: bool) -> pd.DataFrame:
    """Over all splits' test rows together: R² means little on the few of one split."""
    table = []
    for (count, model), rows in predictions.groupby(["new_rows", "model"], sort=False):
        for group, own in [("all", rows), *(rows.groupby("group") if grouped else ())]:
            found = errors(*own[["actual", "predicted", "std"]].to_numpy().T)
            by_split = (own["predicted"] - own["actual"]).abs().groupby(own["split"]).mean()
            row = {"new_rows": count, "group": group, "model": model}
            table.append(row | found | {"mae_std": by_split.std()})
    columns = ["new_rows", "group", "model", "rows", "mae", "mae_std", "rmse", "r2", "covered"]
    return pd.DataFrame(table)[columns].sort_values(
        ["new_rows", "group", "mae"],
        key=lambda column: column.replace("all", "") if column.name == "group" else column,
        ignore_index=True,
    )


def _explain(rows: Dataset, group: str, path: Where) -> None:
    """Within the groups: otherwise whichever feature tells them apart takes all the credit."""
    groups, count = labels(rows, group), len(rows.features)
    within = rows.target - pd.Series(rows.target).groupby(groups).transform("mean").to_numpy()
    values = shap_values(np.hstack([rows.matrix, indicators(groups, groups)]), within)
    marked = [name + " (after DFT)" * needs_dft(name) for name in rows.features]
    save_figure(shap_figure(values[:, :count], rows.matrix, marked, rows.heading), path)


@writes(output="table", parity="figure", shap="figure", curve="figure")
def compare(
    table: Tabular,
    target: str,
    features: Names = (),
    group: str | None = None,
    split: str = "",
    repeats: int = 5,
    models: Names = (),
    select: bool = False,
    paper: bool = False,
    before_dft: bool = False,
    new_group: str = "",
    sizes: Sequence[int] = (),
    output: Where | None = None,
    parity: Where | None = None,
    shap: Where | None = None,
    curve: Where | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Each model's errors on test rows, for all of them and for each value of the column `group`.

    That is by default `dopant`, if the table has it.
    The test rows are those of the column `split`, or else a random fifth, `repeats` times.
    `new_group` is learnt from each of `sizes` of its rows. `parity`, `shap` and `curve` are files
    for figures. The result's `attrs` have `after_dft`, the features that are only known after
    DFT, and `selected`, the share of fits in which `select` kept each feature.
    """
    if repeats < 1 or seed < 0 or (workers is not None and workers < 1):
        raise InputError("The repeats and the workers must be at least 1, and the seed at least 0.")
    if select or shap:
        require_shap()
    chosen = _models(models)
    read = read_table(table, [target, *names(features), *filter(None, (group, split))])
    group, split = group_heading(read, group), split and read.heading(split)
    if (new_group and not group) or ((sizes or curve) and not new_group):
        raise InputError("A learning curve needs both, as in: --group dopant --new-group Ag.")
    if read.heading(target) in (group, split):
        raise InputError(f"{target} cannot be both the target and the group or split.")
    rows = _rows(read, target, features, [name for name in (group, split) if name], before_dft)
    groups = labels(rows, group)
    splits = [column_split(rows.table, split)] if split else random_splits(groups, repeats, seed)
    stages = _stages(splits, groups, new_group, sizes) if new_group else {0: splits}
    jobs = [(count, k, each) for count, own in stages.items() for k, each in enumerate(own)]
    if (fewest := min(len(each.train) for *_, each in jobs)) < FEWEST_ROWS:
        raise InputError(
            f"{read.source} leaves {fewest} rows to train on; {FEWEST_ROWS} are needed."
        )
    log.info("Learning %s from %s.", rows.heading, ", ".join(rows.features))
    if late := [name for name in rows.features if needs_dft(name)]:
        log.warning(
            "%d of the %d features are only known after DFT, so a model of them cannot spare that "
            "calculation: %s. --before-dft leaves them out.",
            len(late),
            len(rows.features),
            ", ".join(late[:8]) + " and more" * (len(late) > 8),
        )
    bench, parts, kept = Bench(rows, group, chosen, select, paper), [], Counter[str]()
    pool = Parallel(min(workers or cpu_count(), len(jobs)), return_as="generator")
    results = pool(delayed(bench.run)(each) for *_, each in jobs)
    for (count, k, _), (part, used) in zip(jobs, results, strict=True):
        parts.append(part.assign(new_rows=count, split=k))
        kept.update(used)
        log.info("Split %d of %d is done.", len(parts), len(jobs))
    predictions = pd.concat(parts, ignore_index=True)
    found = _errors(predictions, len(set(groups)) > 1)
    found = found.drop(columns=[] if new_group else ["new_rows"])
    found["after_dft"] = [
        any(name in kept or model == "default" for name in late) for model in found["model"]
    ]
    shares = {name: count / len(jobs) for name, count in kept.most_common() if select}
    found.attrs = {"after_dft": late, "selected": shares}
    write_table(found, output)
    if parity:
        last = predictions[predictions["new_rows"] == max(stages)]
        save_figure(parity_figure(last, rows.heading), parity)
    if curve:
        save_figure(curve_figure(found, rows.heading, new_group), curve)
    if shap:
        _explain(rows, group, shap)
    return found
