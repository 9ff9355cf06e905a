"""Kubernetes Events on ScaledJobs, nodes and pods, for `kubectl describe`."""

import asyncio
import logging
import secrets
import time
from collections import Counter, OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError, ignoring, shorten
from jobtide.connectors.kubernetes.resources import EVENTS, SCALED_JOBS, Object, Resource
from jobtide.pipeline.events import Clock

DELAY_S = 1.0  # by then the creates that an Event tells of have been sent
INTERVAL_S = 5.0  # between two writes of one series
WRITES_AT_ONCE = 50  # in a namespace, each `DELAY_S`: thousands of new ScaledJobs need their statuses first
SERIES_MAX = 8192  # past this the one that has been quiet longest is dropped, written or not

log = logging.getLogger(__name__)

_Key = tuple[str, str]  # UID, reason


@dataclass(slots=True)
class _Series:
    """All occurrences of one reason on one object, which share one Event."""

    namespace: str
    name: str
    uid: str
    reason: str
    event_name: str
    first_at: float
    owner: Resource
    last_at: float = 0.0
    warning: bool = False
    message: str = ""
    count: int = 0
    posted: bool = False
    forgotten: bool = False  # kept only until it is written
    writing: bool = False
    due: float = 0.0  # on the monotonic clock


class EventRecorder:
    def __init__(self, client: KubernetesClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._series: OrderedDict[_Key, _Series] = OrderedDict()
        self._unwritten: dict[_Key, _Series] = {}
        self._reasons: set[str] = set()
        self._recorded = asyncio.Event()
        self._writes: set[asyncio.Task[None]] = set()
        self._logged_statuses: set[int] = set()

    def record(
        self,
        namespace: str,
        name: str,
        uid: str,
        *,
        warning: bool,
        reason: str,
        message: str,
        owner: Resource = SCALED_JOBS,
    ) -> None:
        key, now = (uid, reason), self._clock()
        series = self._series.get(key)
        if series is None:
            event_name = f"{name[:200].rstrip('.-')}.{secrets.token_hex(8)}"
            series = self._series[key] = _Series(namespace, name, uid, reason, event_name, now, owner)
            self._reasons.add(reason)
            if len(self._series) > SERIES_MAX:
                self._unwritten.pop(self._series.popitem(last=False)[0], None)
        self._series.move_to_end(key)
        series.count += 1
        series.forgotten = False
        series.last_at, series.warning, series.message = now, warning, message
        self._unwritten[key] = series
        self._recorded.set()

    def forget(self, uid: str) -> None:
        """For an object that has gone. What is unwritten is still written."""
        for reason in self._reasons:
            if series := self._unwritten.get((uid, reason)):
                series.forgotten = True
            else:
                self._series.pop((uid, reason), None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as writes:
            while await self._recorded.wait():
                await asyncio.sleep(DELAY_S)
                self._start_due(writes, time.monotonic())
                if not self._unwritten:
                    self._recorded.clear()

    async def flush(self, timeout_s: float = 3.0) -> None:
        """Try once to write everything now, for no longer than a shutdown can wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), asyncio.TaskGroup() as writes:
                if self._writes:
                    await asyncio.wait(self._writes)
                self._start_due(writes, float("inf"))

    def _start_due(self, writes: asyncio.TaskGroup, now: float) -> None:
        """Each by itself, so that a slow namespace holds up no other's."""
        started: Counter[str] = Counter()
        for series in sorted(self._unwritten.values(), key=lambda each: not each.warning):
            if series.due <= now and not series.writing and len(self._writes) < SERIES_MAX:
                started[series.namespace] += 1
                if started[series.namespace] > WRITES_AT_ONCE:
                    continue
                series.writing = True
                self._writes.add(task := writes.create_task(self._try(series)))
                task.add_done_callback(self._writes.discard)

    async def _try(self, series: _Series) -> None:
        count = series.count
        try:
            await self._write(series)
        except ApiError as error:
            self._log_failure(series, error)
            if not error.is_refusal:
                return
        finally:
            series.writing, series.due = False, time.monotonic() + INTERVAL_S
        if series.count == count:
            self._unwritten.pop((series.uid, series.reason), None)
            if series.forgotten:
                self._series.pop((series.uid, series.reason), None)

    async def _write(self, series: _Series) -> None:
        namespace = series.namespace or "default"  # where the Events of nodes go
        if series.posted:
            with ignoring(HTTPStatus.NOT_FOUND):  # An Event expires after an hour.
                path = EVENTS.path(namespace, series.event_name)
                await self._client.write("PATCH", path, _latest(series), MERGE_PATCH)
                return
        series.posted = True  # before the reply, which may be lost
        await self._client.write("POST", EVENTS.path(namespace), _event(series))

    def _log_failure(self, series: _Series, error: ApiError) -> None:
        namespace_is_going = error.status == HTTPStatus.NOT_FOUND or "being terminated" in error.message
        if not namespace_is_going and error.status not in self._logged_statuses:
            self._logged_statuses.add(error.status)
            log.warning("Can't write Events, first in %s: %s", series.namespace or "default", error.message)


def _event(series: _Series) -> Object:
    return _latest(series) | {
        "metadata": {"name": series.event_name},
        "involvedObject": {
            "apiVersion": series.owner.api_version,
            "kind": series.owner.kind,
            "namespace": series.namespace,
            "name": series.name,
            "uid": series.uid,
        },
        "reason": series.reason,
        "source": {"component": "jobtide"},
        "reportingComponent": "jobtide",
        "firstTimestamp": _timestamp(series.first_at),
    }


def _latest(series: _Series) -> Object:
    return {
        "type": "Warning" if series.warning else "Normal",
        "message": shorten(series.message),
        "count": series.count,
        "lastTimestamp": _timestamp(series.last_at),
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
