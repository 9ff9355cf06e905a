"""Job names: the ScaledJob's name, a hash of its UID, and a number.

A name can be worked out again, so a create that is repeated, even by another process, finds its Job there.
"""

import hashlib
from functools import lru_cache

from jobtide.pipeline.records.scaled_job import ScaledJobRecord

_STEM_MAX = 40  # with the hash and any number, within the 63 characters of a Job's name


def name_prefix(record: ScaledJobRecord) -> str:
    return _prefix(record.name, record.uid)


@lru_cache(4096)
def _prefix(name: str, uid: str) -> str:
    stem = name[:_STEM_MAX].replace(".", "-").rstrip("-")
    return f"{stem}-{hashlib.sha256(uid.encode()).hexdigest()[:6]}-"


def job_number(prefix: str, name: str) -> int | None:
    """None for a Job that somebody else named."""
    number = name[len(prefix) :]
    return int(number) if name.startswith(prefix) and number.isdecimal() else None
