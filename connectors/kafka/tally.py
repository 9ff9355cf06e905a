"""One trigger's partitions, and what they add up to. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from jobtide.connectors.kafka.backlog import Backlog
from jobtide.connectors.kafka.client import Partition
from jobtide.connectors.kafka.fetching import Fetched
from jobtide.connectors.kafka.position import Position
from jobtide.pipeline.events.queues import Partitions
from jobtide.pipeline.specs.kafka import KafkaSettings


@dataclass(slots=True)
class _Tracked:
    position: Position
    backlog: Backlog
    log_start: int
    has_set_aside: bool = False  # since its commit last changed


class Tally:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._tracked: dict[Partition, _Tracked] = {}
        self._is_first_look = True
        self._left = 0  # records that were committed past, expired or set aside
        self._arrivals = 0

    @property
    def ends(self) -> dict[Partition, int]:
        return {partition: each.backlog.end for partition, each in self._tracked.items()}

    @property
    def unscanned(self) -> dict[Partition, int]:
        """Where to fetch next."""
        backlogs = ((partition, each.backlog) for partition, each in self._tracked.items())
        return {partition: backlog.scanned for partition, backlog in backlogs if backlog.wants_scan}

    @property
    def ready(self) -> int:
        return sum(each.backlog.ready for each in self._tracked.values())

    @property
    def partitions(self) -> Partitions | None:
        settings = self._settings
        even = settings.ensure_even_distribution_of_partitions
        if settings.allow_idle_consumers and not even:
            return None
        lagging = sum(each.backlog.ready > 0 for each in self._tracked.values())
        return Partitions(
            lagging, lagging if settings.limit_to_partitions_with_lag else len(self._tracked), even
        )

    def set_aside(self, *, with_commit: bool) -> list[Partition]:
        """The partitions that hold records which no longer count."""
        return sorted(
            partition
            for partition, each in self._tracked.items()
            if each.has_set_aside and (each.position.commit is not None) == with_commit
        )

    def count_arrivals(self) -> int:
        """It never falls: offsets that counted, and prove to hold no work, are booked as having left."""
        ready = self.ready
        self._arrivals = max(self._arrivals, self._left + ready)
        self._left = self._arrivals - ready
        return self._arrivals

    def keep_only(self, partitions: Iterable[Partition]) -> None:
        for gone in self._tracked.keys() - partitions:
            del self._tracked[gone]

    def bound(
        self,
        starts: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        ends_before: Mapping[Partition, int],
    ) -> None:
        """`ends_before` are from before the broker was asked. The bell may have raised them since."""
        # A partition that appears later is new, and so are all its records.
        skips_present = self._is_first_look and self._settings.scale_to_zero_on_invalid_offset
        self._is_first_look = False
        for partition, end in ends.items():
            start = starts[partition]
            # An end falls when the log is truncated, or its topic made anew.
            if partition not in self._tracked or end < ends_before.get(partition, 0):
                position = Position(self._settings, end if skips_present else 0)
                self._tracked[partition] = _Tracked(position, Backlog(end), start)
            self._widen(self._tracked[partition], start, end)

    def follow(self, commits: Mapping[Partition, int], now: float) -> None:
        for partition, each in self._tracked.items():
            commit, position, backlog = commits.get(partition), each.position, each.backlog
            if position.follow(commit if commit is not None and commit >= each.log_start else None):
                each.has_set_aside = False
            self._left += backlog.start_at(max(position.floor, each.log_start))
            position.wait(backlog.end, now)
            if dropped := backlog.start_at(max(position.floor, each.log_start)):
                self._left += dropped
                each.has_set_aside = True

    def take_in(self, fetched: Fetched, offset: int) -> bool:
        """A reply to a fetch at this offset. Returns whether it held any news."""
        each = self._tracked.get(fetched.partition)
        if each is None:
            return False
        backlog = each.backlog
        before = (each.log_start, backlog.scanned, backlog.end)
        self._widen(each, fetched.log_start, fetched.end)
        if offset <= backlog.scanned and backlog.wants_scan:
            backlog.take_in(fetched.batches())
        return before != (each.log_start, backlog.scanned, backlog.end)

    def scan_again(self) -> None:
        for each in self._tracked.values():
            each.backlog.forget()

    @staticmethod
    def _widen(each: _Tracked, log_start: int, end: int) -> None:
        each.log_start, each.backlog.end = max(each.log_start, log_start), max(each.backlog.end, end)
