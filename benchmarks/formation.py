"""Formation energies from the formula alone, beside the Materials Project's (2020 corrections).

These compounds are in the potential's training set: this checks the pipeline, not the model.
"""

import perovflow

KNOWN = {
    "SrTiO3": -3.552,
    "BaZrO3": -3.639,
    "BaHfO3": -3.787,
    "CaTiO3": -3.556,
    "LaAlO3": -3.722,
    "LaFeO3": -2.853,
    "LaMnO3": -3.010,
    "LaCoO3": -2.600,
    "SrFeO3": -2.223,
    "Sr2FeMoO6": -2.533,
}


def errors(model):
    table = perovflow.relax(KNOWN, {"model": model}).set_index("formula")
    return table.e_form - list(KNOWN.values())


if __name__ == "__main__":
    for model in ("sevennet-0", "sevennet-l3i5"):
        found = errors(model)
        print(f"{model}: MAE {found.abs().mean():.4f}, worst {found.abs().max():.4f} eV/atom")
