"""Cost per calculation as one campaign grows, with a calculator that takes no time.

    python benchmarks/scale.py local [LARGEST]       SQLite and local workers, to 100,000
    python benchmarks/scale.py slurm [LARGEST]       SQLite and Slurm, to 10,000
    python benchmarks/scale.py fireworks [LARGEST]   MongoDB, FireWorks and Slurm, to 10,000

The last two start their own Slurm, and mongod, as the tests do. Each stage raises the budget and
resumes, so its time includes starting up and reading the store.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import services
from helpers import command, offer_toy, toy_campaign, write_yaml

SITES = {
    "A": {"dopants": "Sr Ba Ca Pr Nd Sm Gd Y Na K"},
    "B": {"dopants": "Co Mn Ni Cr Ti V Al Ga Sc Nb Ta Mg Zn"},
}
QUEUE = {"max_queued": 2, "poll_seconds": 2, "resources": {"cores": 1, "pack": 150}}


def timed(*arguments):
    began, done = time.perf_counter(), command(*arguments)
    assert done.returncode == 0, done.stderr[-2000:]
    return time.perf_counter() - began, done.stdout


def main(kind, largest=None):
    with ExitStack() as stack:
        folder, site = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        offer_toy(folder)
        if kind != "local":
            stack.enter_context(services.slurm())
            site["executor"] = QUEUE | {"type": kind}
        if kind == "fireworks":
            site["store"] = stack.enter_context(services.mongodb()).profile("scale")
        before, budget = 0, 100
        while budget <= int(largest or (10_000 if site else 100_000)):
            file = write_yaml(
                folder / "campaign.yaml", toy_campaign(sites=SITES, budget=budget, **site)
            )
            seconds, _ = timed("run", file)
            status, said = sorted(timed("status", folder) for _ in range(3))[1]
            assert f"Candidates: {budget:,} done\n" in said
            each = 1000 * seconds / (budget - before)
            print(
                f"{before:,} to {budget:,}: {each:.1f} ms each; status {status:.2f} s", flush=True
            )
            before, budget = budget, 10 * budget


if __name__ == "__main__":
    main(*sys.argv[1:])
