"""From one kind's objects to events. A change that no record shows is not an event."""

import asyncio
import logging
from collections.abc import Iterator
from typing import Any

from jobtide.connectors.kubernetes.nodes.kinds import Kind
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.events import Clock, Emit

log = logging.getLogger(__name__)


class KindReporter:
    def __init__(self, kind: Kind, emit: Emit, clock: Clock) -> None:
        self.complete = asyncio.Event()  # the first list is
        self.present = asyncio.Event()  # set while there is any record
        self.unreadable: dict[str, str] = {}  # by UID: a sentence
        self._kind, self._emit, self._clock = kind, emit, clock
        self._records: dict[str, tuple[str, Any]] = {}  # by UID: the key too

    def records(self) -> Iterator[Any]:
        return (record for _, record in self._records.values())

    def changed(self, manifest: Object) -> None:
        kind, uid = self._kind, manifest["metadata"]["uid"]
        key, before = kind.key(manifest), self._records.get(uid)
        try:
            record = kind.decode(manifest)
        except Exception as error:  # One tenant's object must not stop everyone's watch.
            if uid not in self.unreadable:
                # Only the type: the text could quote the object.
                self.unreadable[uid] = f"can't read {kind.resource.kind} {manifest['metadata']['name']}"
                log.warning("Scale-down %s: %s", self.unreadable[uid], type(error).__name__)
            return
        if record is None:
            self.deleted(uid, None)
        elif before != (key, record):
            self._records[uid] = (key, record)
            self.present.set()
            self._emit(kind.changed(self._clock(), key, record))
        self.unreadable.pop(uid, None)

    def deleted(self, uid: str, last: Object | None) -> None:
        self.unreadable.pop(uid, None)
        if before := self._records.pop(uid, None):
            self._emit(self._kind.deleted(self._clock(), *before))
        if not self._records:
            self.present.clear()

    def listed(self) -> None:
        self.complete.set()
