"""What defects of every kind share: the host that their energies are measured from.

A defect breaks the cell's symmetry, and may so lead the whole cell to lower tilts. That gain is the
host's. It is found by undoing the defect in its relaxed cell, and relaxing again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from perovflow.records import Calculation

LOWER_BY = 0.03  # eV in the cell: less is within what relaxations leave


class HostLevel(NamedTuple):
    host: Calculation  # the lowest cell without the defect
    gain: float  # eV by which that lies below the first

    @classmethod
    def of(cls, hosts: Sequence[Calculation]) -> "HostLevel":
        """From the host as it was first relaxed, and its cells in which a defect was undone."""
        low = min(hosts, key=lambda c: c.total)
        return cls(low, hosts[0].total - low.total)

    @property
    def is_lowered(self) -> bool:
        return self.gain >= LOWER_BY
