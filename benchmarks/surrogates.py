"""The default surrogate as `train` fits it, without the validation."""

from perovflow.learning.surrogate import Describer, Surrogate
from perovflow.properties.registry import first_guess


def compound_describer(sources=(), starter=True):
    return Describer.of_compounds(sources, starter, first_guess)


def expectation(describer, heading):
    return describer.expected(heading, first_guess(heading))


def fit_surrogate(rows, describer=None):
    describer = describer or Describer.of(rows, (), True, first_guess)
    described, expected = describer.describe_rows(rows), expectation(describer, rows.heading)
    return Surrogate.of(describer, describer.fit(described, rows.target, expected))
