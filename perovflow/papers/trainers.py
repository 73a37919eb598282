"""How `train` fits and validates the two published networks."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from perovflow.commands.training import Request, rest_of
from perovflow.errors import InputError
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.validation import (
    Indices,
    Validation,
    element_groups,
    random_folds,
    validation,
)
from perovflow.papers.formation_network import FOLDS, PaperNetwork
from perovflow.papers.vacancy_network import VacancyNetwork
from perovflow.tables.columns import quantity
from perovflow.thermo.units import per_ev

log = logging.getLogger(__name__)

NETWORK_ELEMENTS = 5  # each costs a training


def formation_network(asked: Request) -> tuple[PaperNetwork, Validation]:
    rows, sources, seed = asked.rows, asked.sources, asked.seed
    if len(sources) > 1:
        raise InputError("The paper's network is pre-trained on one source.")
    start = PaperNetwork.pretrained(sources[0], seed) if sources else None
    if start and len({(quantity(d.heading), per_ev(d.heading)) for d in (rows, sources[0])}) > 1:
        start = replace(start, offset=float(rows.target.mean()), unit=float(rows.target.std()) or 1)

    def refitted(groups: Sequence[Indices]) -> Iterator[tuple[Floats, Floats]]:
        return (
            PaperNetwork.fit(rows[rest_of(rows, g)], start, seed).predict(rows[g]) for g in groups
        )

    elements = dict(list(element_groups(rows).items())[:NETWORK_ELEMENTS])
    checked = validation(rows, random_folds(rows, FOLDS, seed), refitted, elements, refitted)
    return replace(
        PaperNetwork.fit(rows, start, seed), std=float(checked.table["rmse"][0])
    ), checked


def validated_vacancy_network(network: VacancyNetwork, rows: Dataset, seed: int) -> Validation:
    """On other folds than those that chose its topology."""
    left_out = partial(network.left_out, rows, seed=seed + 1)
    folds = random_folds(rows, FOLDS, seed + 1)
    return validation(rows, folds, left_out, element_groups(rows), left_out)


def vacancy_network(asked: Request) -> tuple[VacancyNetwork, Validation]:
    if asked.sources:
        raise InputError(
            "The vacancy paper's transfer is direct: train on the source, and predict the table."
        )
    [network] = VacancyNetwork.searched(asked.rows, seed=asked.seed)
    log.info("The best topology is %s.", network.topology)
    return network, validated_vacancy_network(network, asked.rows, asked.seed)
