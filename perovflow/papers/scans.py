"""The vacancy paper's three scans of the A site, beside one filling of the B site."""

import logging
import math
import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd

from perovflow.chemistry.composition import Compositions, Occupancy, Perovskite
from perovflow.chemistry.elements import LOWEST_VALENCE, cation, radius
from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.screening import Screens, balance
from perovflow.commands.destinations import writes
from perovflow.commands.training import load_model
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.saving import Model
from perovflow.learning.surrogate import chunks
from perovflow.papers import scan_figures as figures
from perovflow.papers.vacancy_network import FEATURES, VacancyNetwork, site_averages
from perovflow.reporting.canvas import save_figure
from perovflow.settings import names
from perovflow.tables.writing import write_table

log = logging.getLogger(__name__)

SCANS = ("grid", "pairs", "lanthanides")
LANTHANIDES = "La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu".split()
ALKALINE_EARTHS = "Mg Ca Sr Ba".split()
AXES = ("r_A", "EN_A", "m_A")
GRID_STEPS, FRACTION_STEPS, MOST_STEPS = 30, 10, 100
HALF = Fraction(1, 2)


def _b_site(text: str) -> Occupancy:
    symbols = [cation(symbol) for symbol in re.findall("[A-Z][a-z]?", text)]
    other = next(symbol for symbol in LANTHANIDES if symbol not in symbols)
    try:
        found = parse_formula(f"{other}{text}O3", ([other], symbols)) if symbols else None
    except InputError:
        found = None
    if not found or set(found.b.floats) != set(symbols):
        raise InputError(f"'{text}' is no B site. Write shares that sum to 1, as Co0.5Fe0.5.")
    return found.b


def _a_site(first: str, second: str, x: Fraction) -> Occupancy:
    return Occupancy.of({first: x, second: 1 - x} if first != second else {first: Fraction(1)})


def _predicted(model: Model, perovskites: list[Perovskite]) -> Floats:
    """(mean or std, row). Each distinct compound is predicted once."""
    which, distinct = pd.factorize(pd.Series(perovskites))
    rows = Dataset.of("the scan", list(distinct), model.target, np.zeros(len(distinct)))
    parts = [model.predictor.predict(rows[part], len(rows)) for part in chunks(len(rows))]
    return np.hstack(parts)[:, which]


def _about(perovskites: Sequence[Perovskite], found: Floats) -> dict[str, object]:
    failures = Screens().failures(balance(Compositions.of(perovskites)))
    return {
        "formula": [p.formula for p in perovskites],
        "mean": found[0],
        "std": found[1],
        "passed": ~np.any(list(failures.values()), axis=0),
    }


def _grid(model: Model, b: Occupancy, steps: int) -> pd.DataFrame:
    if not isinstance(network := model.predictor, VacancyNetwork):
        raise InputError(
            "The grid is of site averages, not compounds, so it needs a vacancy-paper model."
        )
    columns = [FEATURES.index(name) for name in AXES]
    axes = np.linspace(network.lowest, network.highest, steps).T[columns]
    points = np.array(list(product(*map(np.unique, axes))))
    # B's radius is that beside a trivalent A.
    features = site_averages(Compositions.of([Perovskite(_a_site("La", "La", HALF), b)]))
    features = features.repeat(len(points), axis=0)
    features[:, columns] = points
    return pd.DataFrame(points, columns=AXES).assign(mean=network.mean(features))


def _aim(text: str | float) -> float:
    try:
        aim = {"min": -math.inf, "max": math.inf}.get(str(text).lower()) or float(text)
    except ValueError:
        aim = math.nan
    if math.isnan(aim):
        raise InputError(f"The aim is min, max or a number, not '{text}'.")
    return aim


def _pairs(model: Model, b: Occupancy, symbols: list[str], steps: int, aim: float) -> pd.DataFrame:
    pairs = list(combinations_with_replacement(symbols, 2))
    shares = [Fraction(k, steps) for k in range(steps + 1)]
    tried = [Perovskite(_a_site(*pair, x), b) for pair in pairs for x in shares]
    log.info("Predicting %d fractions for each of %d pairs.", len(shares), len(pairs))
    found = _predicted(model, tried)
    means = found[0].reshape(len(pairs), -1)
    best = (np.abs(means - aim) if math.isfinite(aim) else -np.sign(aim) * means).argmin(axis=1)
    rows = np.arange(len(pairs)) * len(shares) + best
    table = pd.DataFrame(pairs, columns=["first", "second"])
    table["x"] = np.where(table["first"] == table["second"], 1, best / steps)
    about = _about([tried[k] for k in rows], found[:, rows])
    return table.assign(**about, first_alone=means[:, -1], second_alone=means[:, 0])  # type: ignore[arg-type]


def _lanthanides(model: Model, b: Occupancy, hosts: list[str]) -> pd.DataFrame:
    pairs = list(product(hosts, ALKALINE_EARTHS))
    doped = [Perovskite(_a_site(*pair, HALF), b) for pair in pairs]
    undoped = [Perovskite(_a_site(host, host, HALF), b) for host, _ in pairs]
    found, alone = _predicted(model, doped), _predicted(model, undoped)[0]
    radii = np.array([[radius(e, _valence(e), "A") for e in pair] for pair in pairs])
    return pd.DataFrame(pairs, columns=["host", "dopant"]).assign(
        **_about(doped, found),  # type: ignore[arg-type]
        undoped=alone,
        lowered_by=alone - found[0],
        radius_difference=(radii[:, 1] - radii[:, 0]).round(4),
    )


def _valence(symbol: str) -> int:
    return 3 if symbol in LANTHANIDES else LOWEST_VALENCE[symbol]


@writes(output="table", figure="figure")
def scan(
    model: Model | Where,
    kind: str,
    output: Where | None = None,
    figure: Where | None = None,
    b_site: str = "Co0.5Fe0.5",
    elements: str | Sequence[str] = (),
    steps: int | None = None,
    aim: str | float = "min",
) -> pd.DataFrame:
    """`kind` is one of:

    grid         radius × electronegativity × mass of the A site, over the model's own ranges
    pairs        for each two `elements`, the share `x` of the first that comes nearest to `aim`
    lanthanides  each lanthanide, or each of `elements`, half replaced by each alkaline earth
    """
    if (kind := kind.strip().lower()) not in SCANS:
        raise InputError(f"unknown scan '{kind}'. The scans are {', '.join(SCANS)}.")
    if steps is not None and not 2 <= steps <= MOST_STEPS:
        raise InputError(f"steps must be from 2 to {MOST_STEPS}.")
    symbols = list(dict.fromkeys(map(cation, names(elements))))
    b, wanted = _b_site(b_site.strip()), _aim(aim)
    model = model if isinstance(model, Model) else load_model(model)
    if model.features or not model.with_formulas:
        needed = ", ".join(model.features)
        raise InputError(f"A scan has only compositions, and this model needs {needed} too.")
    known = model.seen.a_site
    if kind == "grid":
        table = _grid(model, b, steps or GRID_STEPS)
    elif kind == "pairs":
        if len(symbols := symbols or known) < 2:
            raise InputError("A scan of pairs needs two elements or more. Name them in elements.")
        table = _pairs(model, b, symbols, steps or FRACTION_STEPS, wanted)
    else:
        table = _lanthanides(model, b, symbols := symbols or LANTHANIDES)
        symbols = symbols + ALKALINE_EARTHS
    if known and (new := [symbol for symbol in symbols if symbol not in known]):
        log.warning("The model was trained with no %s on the A site.", ", ".join(new))
    write_table(table, output)
    if figure is not None:
        draw = {"grid": figures.grid, "pairs": figures.pairs, "lanthanides": figures.lanthanides}
        save_figure(draw[kind](table, model.target, f"A{b.text(1)}O3"), figure)
    return table
