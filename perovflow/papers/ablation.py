"""The vacancy paper's ablation: its network with all six features, and without each in turn."""

import logging
import statistics

import numpy as np
import pandas as pd

from perovflow.commands.destinations import writes
from perovflow.commands.training import model_of, training_rows
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.learning.dataset import Dataset
from perovflow.papers.trainers import validated_vacancy_network
from perovflow.papers.vacancy_network import FEATURES, VacancyNetwork
from perovflow.properties.vacancy_energy import VACANCY_ENERGY
from perovflow.tables.reading import Tabular
from perovflow.tables.writing import write_table

log = logging.getLogger(__name__)

WITHOUT = ("none", "m_B", "EN_B", "r_B", "r_A", "EN_A", "m_A")  # the paper's groups 1 to 7
MOST_SEEDS = 1000


def _on_test(network: VacancyNetwork, rows: Dataset, test: Dataset) -> dict[str, float]:
    truth = test.in_units_of(rows.heading).target
    misses = network.predict(test)[0] - truth
    mape = float(np.abs(misses / truth).mean()) if truth.all() else np.nan
    return {"test_mse": float(np.mean(misses**2)), "test_mape": mape}


def _summary(runs: pd.DataFrame) -> pd.DataFrame:
    groups = runs.groupby("without", sort=False)
    table = groups["topology"].agg(statistics.mode).to_frame()
    for name in runs.columns.drop(["without", "topology"]):
        table[name] = groups[name].mean()
        if len(runs) > len(table):
            table[f"{name}_std"] = groups[name].std()
    return table.reset_index()


@writes(output="table", save="model")
def ablation(
    train: Tabular,
    test: Tabular | None = None,
    target: str = VACANCY_ENERGY.name,
    output: Where | None = None,
    seeds: int = 5,
    save: Where | None = None,
    skip_bad_rows: bool = False,
) -> pd.DataFrame:
    """A row for each feature left out: the usual topology, and the errors' means over the seeds.

    `mse` is cross-validated on `train`, and `delta` is its rise above that with all features.
    `fitted_mse` is on the rows that the network has seen.
    `save` takes the first seed's network for the row of least `mse`. `test` has no part in that.
    """
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"seeds must be from 1 to {MOST_SEEDS}.")
    rows = training_rows(train, target, (), skip_bad_rows)
    unseen = None if test is None else training_rows(test, target, (), skip_bad_rows, fewest=1)
    if unseen and (both := np.isin(unseen.fingerprints, rows.fingerprints).sum()):
        log.warning("%d of the test compounds are in the training table too.", both)
    sets = [[name for name in FEATURES if name != without] for without in WITHOUT]
    searches, runs = [], []
    for seed in range(seeds):
        log.info("Seed %d of %d.", seed + 1, seeds)
        searches.append(networks := VacancyNetwork.searched(rows, sets, seed))
        for without, network in zip(WITHOUT, networks, strict=True):
            run = {"without": without, "topology": str(network.topology), "mse": network.mse}
            run["delta"] = network.mse - networks[0].mse
            run["fitted_mse"] = float(np.mean((network.predict(rows)[0] - rows.target) ** 2))
            runs.append(run | (_on_test(network, rows, unseen) if unseen else {}))
    write_table(table := _summary(pd.DataFrame(runs)), output)
    if save is not None:
        best = searches[0][int(table["mse"].argmin())]
        model_of("vacancy-paper", best, rows, validated_vacancy_network(best, rows, 0)).save(save)
        log.info("Saved the network of %s.", ", ".join(best.topology.used))
    return table
