"""What the core knows of outside objects: small, frozen and free of credentials and templates."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

_Kind = TypeVar("_Kind")


@dataclass_transform(frozen_default=True)
def immutable(kind: type[_Kind]) -> type[_Kind]:
    """A dataclass that mypy holds frozen. Checking that at run time makes one five times as slow to build."""
    return dataclass(slots=True, unsafe_hash=True)(kind)
