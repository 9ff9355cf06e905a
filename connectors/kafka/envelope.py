"""A record's key and headers, kept beside its payload for the dead letter."""

from io import BytesIO

from aiokafka.protocol.types import Array, Bytes, Schema, String

from jobtide.connectors.kafka.batches import Headers, Record

_SCHEMA = Schema(("key", Bytes), ("headers", Array(("name", String("utf-8")), ("value", Bytes))))


def seal_envelope(record: Record) -> bytes:
    return bytes(_SCHEMA.encode((record.key, record.headers)))


def open_envelope(envelope: bytes) -> tuple[bytes | None, Headers]:
    try:
        key, headers = _SCHEMA.decode(BytesIO(envelope))
    except Exception:  # It comes from a Secret, which a tenant can write. The body is what counts.
        return None, ()
    return key, [each for each in headers or () if each[0] is not None]
