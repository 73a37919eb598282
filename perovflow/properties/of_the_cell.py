"""The properties that a compound's own calculation gives, at no further cost."""

from perovflow.properties.base import Property

FORMATION_ENERGY = Property("e_form", "eV/atom", "Formation energy", guess="e_form")
LATTICE_CONSTANT = Property("lattice_constant", "Å", "Lattice constant")
BOND_ANGLE = Property("bond_angle", "deg", "Mean B\N{EN DASH}O\N{EN DASH}B angle", digits=1)
MOMENT = Property("moment", "μB/ABO₃", "Magnetic moment", engines=("dft",), digits=2)
