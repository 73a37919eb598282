"""Which VASP has which functional. One that lacks it may run plain PBE without a word."""

import re
from collections.abc import Mapping
from typing import Any

from perovflow.engines.vasp.scheme import first_word, meta_gga_of

# From the VASP wiki's pages on these tags. It gives 6.2 for r2SCAN, but public runs of 6.1 hold
# r2SCAN's energies, while those of 5.4.4 hold PBE's.
SINCE = {
    "METAGGA": {
        (5, 4, 1): "MS0 MS1 MS2",
        (5, 4, 3): "SCAN",
        (6, 1, 0): "RSCAN R2SCAN",
        (6, 3, 0): "LIBXC",
        (6, 4, 0): "SCANL RSCANL R2SCANL OFR2 SREGTM2L",
        (6, 4, 3): "SREGTM1 SREGTM2 SREGTM3",
        (6, 5, 0): "TASK_X LAK MSPBEL MSRPBEL MSB86BL RMSPBEL RMSRPBEL RMSB86BL",
    },
    "GGA": {(6, 3, 0): "LIBXC LI", (6, 4, 3): "SL PBE_X PBE_C", (6, 5, 0): "PW92"},
    "IVDW": {
        (5, 3, 3): "2 20",
        (5, 3, 4): "11 12",
        (5, 3, 5): "3 21",
        (5, 4, 1): "4 202",
        (6, 1, 0): "263",
        (6, 2, 0): "13",
        (6, 4, 3): "14",
        (6, 6, 0): "15",
    },
}
XC_SINCE = (6, 4, 3)


def lacking(tags: Mapping[str, Any], version: str, patched: bool = False) -> str:
    """What this version does not have, if anything.

    `patched` says that the OUTCAR shows a meta-GGA at work, as a patch lets an old VASP do.
    """
    if not (found := re.match(r"(\d+)\.(\d+)\.(\d+)", version)):
        return ""
    asked = {tag: first_word(tags.get(tag)) for tag in ("GGA", "IVDW", "XC")}
    asked["METAGGA"] = "" if patched else meta_gga_of(tags)
    needed = {
        tag: since
        for tag, table in SINCE.items()
        for since, names in table.items()
        if asked[tag] in names.split()
    } | ({"XC": XC_SINCE} if asked["XC"] else {})
    for tag, since in needed.items():
        if tuple(map(int, found.groups())) < since:
            proof = ", and no OUTCAR shows a patched one at work" * (tag == "METAGGA")
            return (
                f"VASP {found[0]} does not have {tag} = {asked[tag]}{proof}, so the energy may be "
                "another functional's"
            )
    return ""
