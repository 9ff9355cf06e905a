"""The store as JSON."""

from collections import OrderedDict
from functools import cache
from typing import Any

import orjson
from pydantic import TypeAdapter

from pipeline.store.store import Store


def dump_store(store: Store) -> bytes:
    return orjson.dumps(store, _in_order, orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_SUBCLASS)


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
