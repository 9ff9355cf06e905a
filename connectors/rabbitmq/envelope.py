"""A message's properties, kept beside its payload for the dead letter."""

from collections.abc import Mapping
from contextlib import suppress

from pamqp.commands import Basic
from pamqp.header import ContentHeader

_PERSISTENT = 2
# The broker would send copies to the queues that the first two name. The rest are its own notes.
_UNCOPIED_HEADERS = ("CC", "BCC", "x-delivery-count", "x-acquired-count")


def seal_envelope(header: ContentHeader) -> bytes:
    """pamqp also reads what it can't write. The body is what counts."""
    with suppress(Exception):
        return header.marshal()
    header.properties.headers = None
    with suppress(Exception):
        return header.marshal()
    return b""


def open_envelope(envelope: bytes, headers: Mapping[str, str]) -> Basic.Properties:
    """The properties of a dead letter, with these headers added."""
    header = ContentHeader()
    with suppress(Exception):  # It comes from a Secret, which a tenant can write.
        header.unmarshal(envelope)
    properties = header.properties
    kept = {key: value for key, value in (properties.headers or {}).items() if key not in _UNCOPIED_HEADERS}
    properties.headers = {**kept, **headers}
    # A dead letter mustn't expire, and the broker takes no other user's id from us.
    properties.delivery_mode, properties.expiration, properties.user_id = _PERSISTENT, None, None
    return properties
