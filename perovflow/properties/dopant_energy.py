"""The formation energy for each dopant, which a campaign over sites measures from its host."""

from perovflow.properties.base import Property
from perovflow.thermo.dopants import DOPANT_ENERGY

DOPANT_FORMATION_ENERGY = Property(DOPANT_ENERGY, "eV/dopant", "Dopant formation energy")
