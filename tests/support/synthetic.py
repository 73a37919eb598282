"""A campaign of any size with made-up energies, written straight into a store."""

from datetime import UTC, datetime, timedelta

import numpy as np

from perovflow.campaign.file.loading import load_campaign
from perovflow.campaign.results import summarise
from perovflow.records import Attempt, Outcome, Prediction, digest, run_folder
from perovflow.stores.database import Database
from perovflow.thermo.hull import Mixtures
from perovflow.workflows.competing_phases import PhaseSource
from perovflow.workflows.study import Study

SITES = {
    "A": {"dopants": "Sr Ba Ca Pr Nd Sm Gd Y Na K"},
    "B": {"dopants": "Co Mn Ni Cr Ti V Al Ga Sc Nb Ta Mg Zn"},
}
CAUSES = [
    ("unconverged", "the force is {:.3f} eV/Å after 500 steps, over 0.05"),
    ("not_perovskite", "two oxygens have bonded, at {:.2f} Å"),
    ("failed", "its worker was killed after {:.0f} s"),
]
FAILING = 0.04
BEGAN = datetime(2026, 1, 1, tzinfo=UTC)


def _values(hull, perovskites, random):
    """Somewhat above the real competing phases, so that the hull has its usual work."""
    mixtures = Mixtures.of([p.counts for p in perovskites])
    smooth = mixtures.fractions @ random.uniform(0, 0.4, len(mixtures.numbers))
    heights = smooth - np.quantile(smooth, 0.02) + random.normal(0, 0.005, len(smooth))
    e_form = hull.guide.floor(mixtures).e_form + heights
    return e_form, 3.9 - heights + random.normal(0, 0.02, len(smooth))


def synthetic_campaign(folder, count, running=0, **settings):
    """`count` candidates, of which the last `running` are open. Predictions are calibrated."""
    campaign = load_campaign({"host": "LaFeO3", "sites": SITES, "budget": count} | settings)
    random, passed = np.random.default_rng(0), np.flatnonzero(campaign.screened().passed)
    perovskites = campaign.space.perovskites(random.choice(passed, count, replace=False))
    phases = PhaseSource(campaign.competing_phases, campaign.engine, campaign.elements)
    e_form, lattice = _values(phases.hull(campaign.conditions), perovskites, random)
    with Database.create(folder, campaign.store) as database:
        about = {
            "settings": campaign.model_dump(mode="json"),
            "setup": campaign.setup,
            "engine": campaign.engine.label,
            "scheme": campaign.engine.scale_key,
            "quantities": campaign.quantities,
            "candidates": len(passed),
        }
        database.save_campaign(database.campaign().model_copy(update=about))
        database.note(phase_set=phases.phase_set())
        new = Study(campaign.engine, campaign.setup)
        first, batch = new.of_formula("candidate", perovskites[0], campaign.cell), []
        for k, perovskite in enumerate(perovskites):
            cations = [e for e, share in perovskite.a + perovskite.b for _ in range(int(4 * share))]
            geometry = first.start.geometry.model_copy(update={"symbols": cations + ["O"] * 12})
            std, name = 0.01 + 0.1 / np.sqrt(k + 1), digest(perovskite.sites)
            created = (BEGAN + timedelta(seconds=30 * k)).isoformat(timespec="microseconds")
            own = {
                "id": name,
                "campaign": database.key,
                "folder": run_folder(name),
                "formula": perovskite.formula,
                "sites": perovskite.sites,
                "start": first.start.moved_to(geometry),
                "prediction": Prediction(mean=random.normal(e_form[k], std), std=std),
                "attempts": [Attempt(submitted=created, executor="local")],
                "created": created,
                "state": "running",
            }
            if k < count - running:
                ended = BEGAN + timedelta(seconds=30 * k + random.uniform(20, 90))
                own |= {"ended": ended.isoformat(timespec="microseconds")}
                own |= {"core_hours": random.lognormal(-5, 0.5), "state": "done"}
            if own["state"] == "done" and random.random() < FAILING:
                state, cause = CAUSES[random.integers(len(CAUSES))]
                own |= {"state": state, "cause": cause.format(random.uniform(1, 1.6))}
            if own["state"] == "done":
                own |= {
                    "outcomes": [Outcome(step="relax", state="done", geometry=geometry)],
                    "energy": 20 * (e_form[k] - 5),
                    "e_form": e_form[k],
                    "properties": {"lattice_constant": lattice[k]},
                }
            batch.append(first.updated(**own))
            if len(batch) == 2000 or k == count - 1:
                database.save(batch)
                batch = []
        summarise(database)
    return folder
