"""Special quasirandom structures (Zunger et al. 1990), through icet."""

from collections import Counter

import numpy as np
from ase import Atoms

from perovflow.errors import PerovflowError
from perovflow.structures.framework import Framework
from perovflow.structures.ordering import by_site

# In distances between octahedra: pairs to the third neighbours on a site, and the closest triplets.
PAIRS, TRIPLETS = 1.8, 1.05
STEPS = 6000
# icet refuses an element on two sublattices, so it is given stand-ins.
STAND_INS = "Li Be B C N F Na Mg Al Si P S Cl K Ca Sc Ti V Cr Mn".split()


def quasirandom(
    framework: Framework, wanted: list[list[str]], random: np.random.Generator
) -> list[str]:
    """The ordering whose correlations, within and between all mixed sites, are a random alloy's."""
    symbols = by_site(groups := framework.groups, wanted)
    mixed = [k for k, site in enumerate(wanted) if len(set(site)) > 1]
    if not mixed:
        return symbols
    try:
        from icet import ClusterSpace
        from icet.tools.structure_generation import generate_sqs_from_supercells
    except ImportError:
        raise PerovflowError(
            "SQS cells need icet. In perovflow's folder, run: pip install '.[sqs]'"
        ) from None
    codes = dict(zip(sorted({(k, e) for k in mixed for e in wanted[k]}), STAND_INS, strict=False))
    allowed = {k: [codes[k, e] for e in sorted(set(wanted[k]))] for k in mixed}
    # Without the pure sites, and with the mixed ones where the cubic parent has them.
    rows = np.concatenate([groups[k] for k in mixed])
    kinds = np.concatenate([[k] * len(wanted[k]) for k in mixed])
    ideal = framework.idealised().in_spacings(rows)
    sites = Atoms(
        [allowed[k][0] for k in kinds], 4 * ideal.positions, cell=4 * ideal.cell.array, pbc=True
    )
    space = ClusterSpace(sites, [4 * PAIRS, 4 * TRIPLETS], [allowed[k] for k in kinds])
    shares = {codes[k, e]: n / len(wanted[k]) for k in mixed for e, n in Counter(wanted[k]).items()}
    targets = {
        sublattice.symbol: {code: shares[code] for code in sublattice.chemical_symbols}
        for sublattice in space.get_sublattices(sites).active_sublattices
    }
    found = generate_sqs_from_supercells(
        space, [sites], targets, n_steps=STEPS, random_seed=int(random.integers(2**31))
    )
    meaning = {code: symbol for (_, symbol), code in codes.items()}
    for row, code in zip(rows, found.symbols, strict=True):
        symbols[row] = meaning[code]
    return symbols
