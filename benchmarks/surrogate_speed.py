"""Seconds to fit and to score, on synthetic energies of a space of doped perovskites.

python benchmarks/surrogate_speed.py [fit] [score] [large] [botorch]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from baselines import botorch_model, plain_features, unit_cube
from surrogates import compound_describer, fit_surrogate

import perovflow
from perovflow.chemistry.candidates import Candidates
from perovflow.learning.dataset import Dataset

EIGHTHS = [0, 1 / 8, 1 / 4, 3 / 8, 1 / 2]
SITES = {
    "A": {"dopants": "Sr Ba Ca Pr Nd Sm Gd Y Bi Na K", "fractions": EIGHTHS},
    "B": {"dopants": "Co Mn Ni Cr Ti V Cu Al Ga Sc Zr Nb Mg", "fractions": EIGHTHS},
}
SPACE = Candidates(host="LaFeO3", sites=SITES).space


def rows(count, seed=0):
    random = np.random.default_rng(seed)
    numbers = random.choice(SPACE.size, count, replace=False)
    shares, fixed = SPACE.compositions(numbers).shares, np.random.default_rng(9)
    waves = np.sin(shares @ fixed.normal(0, 2, (shares.shape[1], 8))).sum(axis=1)
    energies = -2.5 + shares @ fixed.normal(0, 0.3, shares.shape[1]) + 0.02 * waves
    return Dataset.of(
        "", SPACE.perovskites(numbers), "e_form", energies + random.normal(0, 0.005, count)
    )


def timed(name, work):
    began = time.perf_counter()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name}: {time.perf_counter() - began:.1f} s, peak so far {peak:.2f} GB", flush=True)
    return result


def fit(count=2000):
    train, test = rows(count), rows(2000, 1)
    model = timed(f"Fit on {count:,} rows", lambda: fit_surrogate(train, compound_describer()))
    mean, std = model.predict(test)
    miss = np.abs(mean - test.target)
    print(f"  MAE {miss.mean():.4f}, covered {np.mean(miss < 1.645 * std):.2f}")
    return model


def score():
    model = fit()

    def whole_space():
        for numbers in np.array_split(np.arange(1_000_000), 50):
            model.score(SPACE.compositions(numbers), np.zeros((len(numbers), 0)), many=10**6)

    timed("Mean and interval of 1,000,000 candidates", whole_space)
    with tempfile.TemporaryDirectory() as folder:
        known, table = rows(2000), Path(folder, "table.csv")
        frame = pd.DataFrame(
            {"formula": [p.formula for p in known.perovskites], "e_form": known.target}
        )
        trained = timed(
            "`train` on 2,000 rows, with validation", lambda: perovflow.train(frame, "e_form")
        )
        table.write_text("formula\n" + "\n".join(p.formula for p in rows(100_000).perovskites))
        timed(
            "`predict` of a table of 100,000",
            lambda: perovflow.predict(trained, table, table.with_stem("out")),
        )


def botorch():
    import torch

    both = rows(22_000)
    x, y = unit_cube(plain_features(both.perovskites)), both.target
    model = timed("BoTorch, fit on 2,000 rows", lambda: botorch_model(x[:2000], y[:2000]))
    with torch.no_grad():
        parts = torch.as_tensor(x[2000:]).split(1000)
        found = timed(
            "BoTorch, 20,000 candidates",
            lambda: [(p.mean, p.variance) for p in map(model.posterior, parts)],
        )
    means = -torch.cat([mean for mean, _ in found])[:, 0].numpy()
    print(f"  MAE {np.abs(means - y[2000:]).mean():.4f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["score", "large", "botorch"]:
        {"fit": fit, "score": score, "large": lambda: fit(100_000), "botorch": botorch}[part]()
