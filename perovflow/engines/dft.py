"""What the DFT engines share: pre-relaxation by the potential, Hubbard U, and magnetic starts."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from perovflow.chemistry.elements import element
from perovflow.engines.base import Engine, Step, flaw
from perovflow.engines.potential import Potential
from perovflow.errors import InputError
from perovflow.records import Origin, Outcome, Start
from perovflow.structures.magnetism import COBALT_SPINS, MagneticOrder, starting_moments

# The Materials Project's U for oxides and fluorides, in eV, on the d orbitals.
MP_U = {"Co": 3.32, "Cr": 3.7, "Fe": 5.3, "Mn": 3.9, "Mo": 4.38, "Ni": 6.2, "V": 3.25, "W": 6.2}


def by_element(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"give a value for each element, as in {{Fe: 4}}, not {given!r:.40}.")
    return {element(symbol): value for symbol, value in given.items()}


def _moments(given: Any) -> dict[str, Any]:
    table = by_element(given)
    spin = str(table.get("Co")).lower().removesuffix("spin").strip("- ")
    return table | ({"Co": COBALT_SPINS[spin]} if spin in COBALT_SPINS else {})


Energies = Annotated[dict[str, Annotated[float, Field(ge=0, le=20)]], BeforeValidator(by_element)]
Moments = Annotated[dict[str, Annotated[float, Field(ge=-15, le=15)]], BeforeValidator(_moments)]


def orbital(symbol: str) -> int:
    """The angular momentum that U acts on: f for the 4f and 5f series, p for the anions, else d."""
    from ase.data import atomic_numbers

    number = atomic_numbers[symbol]
    return (
        3
        if 57 <= number <= 71 or number >= 90
        else 1
        if symbol in ("N", "O", "F", "S", "Cl")
        else 2
    )


def basis_text(potential: str, u: float, l: int, j: float = 0, kind: int = 2) -> str:  # noqa: E741
    """'Fe_pv 06Sep2000 U=5.3(d)'. In Dudarev's form, VASP's LDAUTYPE 2, only U - J counts."""
    if kind == 2:
        return potential + (f" U={u - j:.4g}({'spdf'[l]})" if u != j else "")
    return potential + (f" U={u:.4g}({'spdf'[l]}) J={j:.4g} LDAUTYPE={kind}" if u or j else "")


class Dft(Engine):
    origin: ClassVar[Origin] = "dft"
    slow_import: ClassVar[str]

    prerelax: Potential | Literal[False] = Field(
        Potential(fmax=0.02), description="The potential that first relaxes to 0.02 eV/Å; or false."
    )
    magnetic_order: MagneticOrder = Field(
        "FM", description="The B sites' starting order: FM, or antiferromagnetic of type A, C or G."
    )

    @property
    @abstractmethod
    def chosen_moments(self) -> Mapping[str, float]: ...

    @abstractmethod
    def tighter(self) -> dict[str, Any]:
        """Overrides that converge it further, within the same scheme."""

    @abstractmethod
    def dft_steps(self, start: Start) -> list[str]: ...

    @abstractmethod
    def run_dft(self, step: Step) -> Outcome: ...

    @abstractmethod
    def dft_problems(self, elements: Collection[str]) -> list[str]: ...

    def freezes_f(self, symbol: str) -> bool:
        """Whether the element's PAW data keep its open 4f shell in the core."""
        return False

    def problems(self, elements: Collection[str]) -> list[str]:
        # An element that the potential lacks only costs the pre-relaxation.
        return (self.prerelax.problems(()) if self.prerelax else []) + self.dft_problems(elements)

    def prepare(self, step: str = "") -> None:
        if step == "prerelax" and self.prerelax:
            self.prerelax.prepare()
        else:
            import_module(self.slow_import)

    def steps(self, start: Start) -> list[str]:
        # An element's start is a DFT result already.
        return ["prerelax"] * bool(self.prerelax and not start.reference) + self.dft_steps(start)

    def with_moments(self, start: Start) -> Start:
        """Moments that the cell has, from its file or from the step before, are kept."""
        if start.geometry.moments is not None:
            return start
        order = "FM" if start.continued and not start.b_sites else self.magnetic_order
        open_f = [symbol for symbol in start.geometry.counts if not self.freezes_f(symbol)]
        moments = starting_moments(
            start.geometry.atoms(), start.b_sites, order, self.chosen_moments, open_f
        )
        return start.moved_to(start.geometry.model_copy(update={"moments": moments.tolist()}))

    def admit(self, start: Start) -> Start:
        """A cell's own moments give way to settings that choose some. All zero, they are none."""
        if start.search and not self.prerelax:
            raise InputError("A search for orderings or tilts needs engine.prerelax.")
        chosen = (self.chosen_moments or self.magnetic_order != "FM") and not start.reference
        magnetic = any(abs(moment) > 0.05 for moment in start.geometry.moments or ())
        if (chosen and not start.continued) or not magnetic:
            start = start.moved_to(start.geometry.model_copy(update={"moments": None}))
        self.with_moments(start)
        return start

    def run(self, step: Step) -> Outcome:
        start = self.with_moments(step.start)
        step = Step(step.name, start, step.folder, step.earlier)
        if step.name != "prerelax" or not self.prerelax:
            return self.run_dft(step)
        # The potential only saves work. Where it fails, DFT decides from the original start.
        try:
            outcome = self.prerelax.run(step)
            if start.search and outcome.geometry:  # the atoms have changed places
                return outcome.model_copy(update={"energy": None})
            cause = outcome.cause or (outcome.geometry and flaw(outcome.geometry, start))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        if cause:
            return Outcome(
                step=step.name,
                state="done",
                geometry=start.geometry,
                corrections=[f"pre-relaxation dropped: {cause}"],
            )
        return outcome.model_copy(update={"energy": None})
