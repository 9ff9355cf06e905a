"""The objects in a JSON or YAML file."""

import json
import mmap
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from jobtide.connectors.kubernetes.resources import Object
from jobtide.errors import InputError

_FIX = "save it with kubectl get -o json or -o yaml"
# What parsing takes: orjson's buffer and the texts, then Python's objects.
_BYTES_PER_BYTE, _BYTES_PER_CONTAINER, _BYTES_PER_ITEM, _BYTES_SPARE = 14, 256, 128, 2**22


def read_objects(path: str) -> list[tuple[str, Object]]:
    """Each with its kind. Lists are opened, and empty documents passed over."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: isn't UTF-8 or UTF-16 text; {_FIX}") from None
    try:
        _check_memory(data)
        documents = _json_documents(text)
    except orjson.JSONDecodeError:
        from jobtide.tools.manifests.documents import load_dump

        documents = load_dump(path, text.encode())
    try:
        return list(_flatten(path, documents, ""))
    except RecursionError:
        raise InputError(f"{path}: its lists are nested without end; {_FIX}") from None


def _check_memory(data: bytes) -> None:
    """orjson crashes when memory runs out, so ask for as much as it may need, and give that back unused."""
    containers = data.count(b"{") + data.count(b"[")
    need = (
        _BYTES_PER_BYTE * len(data) + _BYTES_PER_CONTAINER * containers + _BYTES_PER_ITEM * data.count(b",")
    )
    try:
        mmap.mmap(-1, need + _BYTES_SPARE, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise MemoryError from None


def _json_documents(text: str) -> list[Any]:
    """One, or several in a row, as `>>` leaves them."""
    documents: list[Any] = []
    while True:
        try:
            return [*documents, orjson.loads(text)]
        except orjson.JSONDecodeError as error:
            documents.append(orjson.loads(text[: error.pos]))
            text = text[error.pos :]


def _flatten(path: str, items: list[Any], default_kind: str) -> Iterator[tuple[str, Object]]:
    for number, item in enumerate(items, 1):
        if isinstance(item, list):
            yield from _flatten(path, item, default_kind)
        elif item is not None:
            kind = (item.get("kind") or default_kind) if isinstance(item, dict) else None
            if isinstance(item, dict) and "items" in item and isinstance(item["items"], list | None):
                # The items of a PodList that came straight from the API server have no kind.
                yield from _flatten(path, item["items"] or [], str(kind or "").removesuffix("List"))
            elif kind and isinstance(kind, str):
                yield kind, item
            else:
                raise InputError(f"{path}: item {number} is not a Kubernetes object with a kind; {_FIX}")
