"""What a file can name: built in, registered by a script, or offered by an installed package.

A file names an entry and never a class, so reading one cannot run code that nobody installed.
"""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from perovflow.errors import InputError, did_you_mean

T = TypeVar("T")


class Registry(Generic[T]):
    """`noun` is what messages call an entry, and `group` is its group of entry points."""

    def __init__(self, noun: str, group: str, built_in: Mapping[str, T]) -> None:
        self.noun, self.group, self.built_in = noun, group, dict(built_in)
        self.added: dict[str, T] = {}
        self._loaded: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        if name.lower() in self.built_in:
            raise InputError(f"'{name}' is a built-in {self.noun}; choose another name.")
        self.added[name.lower()] = entry

    def __getitem__(self, name: str) -> T:
        if (name := name.strip().lower()) in self.built_in:
            return self.built_in[name]
        if name in self.added:
            return self.added[name]
        if name not in self._loaded:
            installed = {point.name.lower(): point for point in entry_points(group=self.group)}
            if name not in installed:
                known = [*self.built_in, *self.added, *installed]
                hint = did_you_mean(name, known) or f" The choices are {', '.join(known)}."
                raise InputError(f"unknown {self.noun} '{name}'.{hint}")
            self._loaded[name] = installed[name].load()
        return self._loaded[name]
