"""Room in the store for state that one stage owns, so that it can be declared beside that stage."""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import CoreSchema, core_schema

Part = TypeVar("Part")

_KINDS: dict[str, type] = {}


def part(kind: type[Part]) -> type[Part]:
    """Marks a dataclass, whose fields all have defaults, as one that snapshots can hold."""
    _KINDS[kind.__name__] = kind
    return kind


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_KINDS[name])


class Parts(dict[type, Any]):
    """`parts[Backoff]` is made on first use, so a ScaledJob holds only those that it needs."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __getitem__(self, kind: type[Part]) -> Part: ...

    def __missing__(self, kind: type) -> Any:
        return self.setdefault(kind, kind())

    def by_name(self) -> dict[str, Any]:
        return {kind.__name__: value for kind, value in self.items()}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        def load(named: dict[str, Any]) -> "Parts":
            return cls({_KINDS[name]: _adapter(name).validate_python(data) for name, data in named.items()})

        return core_schema.no_info_after_validator_function(load, core_schema.dict_schema())
