"""The store as JSON."""

from collections import OrderedDict
from collections.abc import Iterator
from copy import copy
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import chain
from typing import Any

import orjson
from pydantic import TypeAdapter

from jobtide.pipeline.store.store import Store

_HOLE = b"\0"  # which JSON never holds unescaped


def dump_store(store: Store) -> bytes:
    return b"".join(dump_in_pieces(store))


def dump_in_pieces(store: Store) -> Iterator[bytes]:
    """The store as it is at this call. Scale-down's cluster, which can be huge, is encoded when asked for."""
    cluster = store.scale_down.cluster
    hollow: Any = copy(store)
    hollow.scale_down = copy(store.scale_down)
    hollow.scale_down.cluster = orjson.Fragment(_HOLE)
    head, tail = _dump(hollow).split(_HOLE)
    return chain([head], _pieces(cluster.view()), [tail])


def _pieces(tables: Any) -> Iterator[bytes]:
    """Of a dataclass whose fields are tables, or more such dataclasses: a piece for each row."""
    for index, field in enumerate(fields(tables)):
        yield b'%s"%s":' % (b"," if index else b"{", field.name.encode())
        table = getattr(tables, field.name)
        if is_dataclass(table):
            yield from _pieces(table)
            continue
        yield b"{"
        for row, (key, value) in enumerate(table.items()):
            yield b"%s%s:%s" % (b"," if row else b"", _dump(key), _dump(value))
        yield b"}"
    yield b"}"


def _dump(value: object) -> bytes:
    return orjson.dumps(value, _in_order, orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_SUBCLASS)


def _in_order(value: object) -> object:
    # Left alone, orjson writes an OrderedDict in the order of insertion and not in its own.
    if isinstance(value, OrderedDict):
        return dict(value.items())
    raise TypeError(f"the store can't hold a {type(value).__name__}")


def load_store(data: Any) -> Store:
    """A field that is missing gets its default and an unknown one is dropped, so old snapshots open."""
    return _adapter().validate_python(data)


@cache
def _adapter() -> TypeAdapter[Store]:
    return TypeAdapter(Store)
