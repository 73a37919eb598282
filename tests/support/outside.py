"""A property and a surrogate, as a user's own package would hold them."""

import numpy as np
from ase.units import GPa
from sklearn.ensemble import ExtraTreesRegressor

from perovflow import NoResult, Property


def bulk_modulus(compound, study):
    atoms, cells = compound.geometry.atoms(), []
    for strain in (-0.01, 0.01):
        cell = atoms.copy()
        cell.set_cell(atoms.cell * (1 + strain), scale_atoms=True)
        cells.append(study.relaxation(compound, cell, f"strain {strain}", fixed_cell=True))
    smaller, larger = yield cells
    if smaller.state != "done" or larger.state != "done":
        raise NoResult("a strained cell did not relax")
    results = smaller, compound, larger
    volumes = [each.geometry.atoms().get_volume() for each in results]
    curvature = 2 * np.polyfit(volumes, [each.energy for each in results], 2)[0]
    return volumes[1] * curvature / GPa


BULK_MODULUS = Property("bulk_modulus", "GPa", "Bulk modulus", bulk_modulus, cost=2, digits=0)


class Forest:
    def fit(self, features, target):
        self.trees = ExtraTreesRegressor(30, random_state=0).fit(features, target).estimators_

    def predict(self, features):
        each = np.array([tree.predict(features) for tree in self.trees])
        return each.mean(axis=0), each.std(axis=0)
