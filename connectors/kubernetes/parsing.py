"""From the API server's bytes to objects."""

import re
from collections.abc import AsyncIterable, AsyncIterator

import orjson

from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError
from jobtide.connectors.kubernetes.resources import Object

# etcd stores up to 1.5 MiB an object, and JSON's escapes can make that six times as long.
LINE_BYTES_MAX = 16 * 2**20
_PRUNED_DEPTH = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])')

UNREADABLE = "UnreadableReply"


def parse_object(data: bytes) -> Object:
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            parsed = orjson.loads(_prune(data))
        except orjson.JSONDecodeError:
            parsed = None
    if not isinstance(parsed, dict):
        raise ApiError(NO_REPLY, UNREADABLE, "the API server's reply is not a JSON object")
    return parsed


def _prune(data: bytes) -> bytes:
    """Put null for whatever is nested absurdly deep.

    The API server stores ten times the depth that orjson reads, so one ScaledJob could spoil every list.
    """
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[1]:
            depth += 1
            if depth == _PRUNED_DEPTH:
                kept.append(data[start : token.start()])
        elif token[2]:
            if depth == _PRUNED_DEPTH:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, data[start:]])


async def split_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Whole lines only: what follows the last newline was cut off."""
    unfinished = bytearray()
    async for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines and unfinished:
            lines[0] = bytes(unfinished + lines[0])
            unfinished.clear()
        for line in lines:
            if line:
                yield line
        unfinished += rest
        if len(unfinished) > LINE_BYTES_MAX:
            raise ApiError(NO_REPLY, UNREADABLE, f"a watch event is longer than {LINE_BYTES_MAX} bytes")
