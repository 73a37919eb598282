"""Which compositions pass the screens, and why the others fall."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perovflow.chemistry.composition import Compositions, Perovskite
from perovflow.chemistry.listing import read_each
from perovflow.chemistry.notation import is_exact
from perovflow.chemistry.screening import Ions, Screens, balance
from perovflow.chemistry.space import CHUNK
from perovflow.commands.destinations import writes
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.tables.reading import Tabular, read_table
from perovflow.tables.writing import write_parts

log = logging.getLogger(__name__)

Failures = dict[str, NDArray[np.bool_]]


def _reasons(ions: Ions, failures: Failures, screens: Screens) -> NDArray[np.object_]:
    """Of each row. There are few different ones, so each is written once."""
    sides: dict[str, tuple[NDArray[np.bool_], str, str]] = {
        "exclude": (ions.charge_neutral, "excluded", "excluded"),
        "charge_neutral": (
            ions.missing > 0,
            "too much positive charge",
            "too little positive charge",
        ),
        "tau": (ions.charge_neutral, f"tau over {screens.tau}", f"tau over {screens.tau}"),
    }
    for name, window, values in (("t", screens.t, ions.t), ("mu", screens.mu, ions.mu)):
        if window:
            sides[name] = (
                values > window[1],
                f"{name} under {window[0]}",
                f"{name} over {window[1]}",
            )
    codes = np.zeros(len(ions.t), dtype=int)
    for k, (name, failed) in enumerate(failures.items()):
        codes += 3**k * failed * (1 + sides[name][0])
    found, which = np.unique(codes, return_inverse=True)
    texts = [
        "; ".join(
            str(sides[name][code // 3**k % 3])
            for k, name in enumerate(failures)
            if code // 3**k % 3
        )
        for code in found
    ]
    return np.array(texts, dtype=object)[which]


def _rows(
    formulas: list[str], ions: Ions, failures: Failures, screens: Screens, fallen: Counter[str]
) -> pd.DataFrame:
    passed = np.ones(len(formulas), dtype=bool)
    for name, failed in failures.items():
        fallen[name] += int((passed & failed).sum())
        passed &= ~failed
    factors = {"t": ions.t.round(5), "mu": ions.mu.round(5), "tau": ions.tau.round(5)}
    columns = {
        "formula": formulas,
        "charge_neutral": ions.charge_neutral,
        **factors,
        "passed": passed,
    }
    return pd.DataFrame(columns | {"reason": _reasons(ions, failures, screens)})


def _of_table(given: Tabular, fallen: Counter[str]) -> Iterator[pd.DataFrame]:
    """A formula that is no ABO3 fails, with that as its reason."""
    whole, screens = read_table(given), Screens()
    whole.heading("formula")
    for first in range(0, len(whole), CHUNK):
        table = whole.only(slice(first, first + CHUNK))
        read, formulas = read_each(table), table.text("formula")
        good = [k for k, each in enumerate(read) if isinstance(each, Perovskite)]
        if bad := {k: str(each) for k, each in enumerate(read) if isinstance(each, InputError)}:
            fallen["formula"] += len(bad)
            log.warning("%s: %s", table.place(min(bad)), bad[min(bad)])
        perovskites = [each for each in read if isinstance(each, Perovskite)]
        ions = balance(Compositions.of(perovskites))
        true = [
            formulas[k] if is_exact(formulas[k]) else p.formula
            for k, p in zip(good, perovskites, strict=True)
        ]
        rows = _rows(true, ions, screens.failures(ions), screens, fallen).set_axis(good)
        unread = [
            {"formula": formulas[k], "charge_neutral": False, "passed": False, "reason": why}
            for k, why in bad.items()
        ]
        rows = (
            pd.concat([rows, pd.DataFrame(unread, index=list(bad))]).sort_index() if bad else rows
        )
        yield rows.assign(formula_given=formulas)


def _of_campaign(given: Any, fallen: Counter[str]) -> Iterator[pd.DataFrame]:
    from perovflow.campaign.file.loading import load_campaign
    from perovflow.campaign.file.schema import Campaign

    if not isinstance(campaign := load_campaign(given), Campaign):
        raise InputError(
            "Screens are for campaigns over compositions, and not over dopants' sites."
        )
    log.info("The space has %s compositions.", f"{campaign.space.size:,}")
    for numbers, ions, failures in campaign.verdicts():
        formulas = [perovskite.formula for perovskite in campaign.space.perovskites(numbers)]
        yield _rows(formulas, ions, failures, campaign.screens, fallen)


def screened_parts(source: Tabular | Mapping[str, Any]) -> Iterator[pd.DataFrame]:
    """A stretch at a time. At the end it logs how many survive each screen."""
    path = Path() if isinstance(source, Mapping | pd.DataFrame) else Path(source).expanduser()
    is_campaign = not isinstance(source, pd.DataFrame) and (
        path.is_dir() or path.suffix.lower() in (".yaml", ".yml")
    )
    fallen, left = Counter[str](), 0
    for part in (_of_campaign if is_campaign else _of_table)(source, fallen):  # type: ignore[arg-type]
        left += len(part)
        yield part
    log.info("%-16s%12s", "All", f"{left:,}")
    for name, count in fallen.items():
        left -= count
        log.info("%-16s%12s survive, %s fall", name, f"{left:,}", f"{count:,}")


@writes(output="table")
def screen(source: Tabular | Mapping[str, Any], output: Where | None = None) -> pd.DataFrame | None:
    """A row for each composition of a campaign, or for each formula of a table.

    With `output` the rows go there and are not returned, so that any number of them fit in memory.
    """
    if output is None:
        return pd.concat(screened_parts(source), ignore_index=True)
    write_parts(screened_parts(source), output)
    return None
