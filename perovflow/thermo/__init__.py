"""Corrections, elemental references and formation energies."""
