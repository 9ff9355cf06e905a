"""How many records wait for a group, partition by partition and in all. No I/O."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from jobtide.connectors.kafka.client import Partition
from jobtide.connectors.kafka.fetching import Batch, Fetched
from jobtide.connectors.kafka.settings import KafkaSettings
from jobtide.pipeline.events.queues import Partitions

EXACT_MAX = 1000  # A longer backlog is scanned only as far as its first real record.


class Backlog:
    """How many records of one partition wait for the workers.

    Not every offset is work: markers, aborted records and what compaction removed are never delivered.

        start            scanned              end
          |  real ones known  |  all taken as real  |

    So the count is exact once `scanned` has reached `end`, and an upper bound until then.
    """

    def __init__(self, start: int) -> None:
        self.start = self.scanned = self.end = start
        self._real: deque[range] = deque()
        self._real_count = 0

    @property
    def ready(self) -> int:
        return self._real_count + max(self.end - self.scanned, 0)

    @property
    def wants_scan(self) -> bool:
        return self.scanned < self.end and (self.ready <= EXACT_MAX or not self._real_count)

    def take_in(self, batches: Iterable[Batch]) -> None:
        """Batches fetched at `scanned` or before it."""
        for batch in batches:
            for offsets in batch.real_offsets():
                self._add(range(max(offsets.start, self.scanned), offsets.stop))
            self.scanned = max(self.scanned, batch.offsets.stop)

    def start_at(self, start: int) -> int:
        """Returns how many records that leaves behind."""
        if start < self.start:
            self.start = start
            self.forget()
            return 0
        before, self.start = self.ready, start
        while self._real and self._real[0].start < start:
            offsets = self._real.popleft()
            self._real_count -= min(offsets.stop, start) - offsets.start
            if offsets.stop > start:
                self._real.appendleft(range(start, offsets.stop))
        self.scanned = max(self.scanned, start)
        return before - self.ready

    def forget(self) -> None:
        """What was scanned may no longer be true."""
        self._real.clear()
        self._real_count, self.scanned = 0, self.start

    def _add(self, offsets: range) -> None:
        self._real_count += len(offsets)
        if offsets and self._real and self._real[-1].stop == offsets.start:
            self._real[-1] = range(self._real[-1].start, offsets.stop)
        elif offsets:
            self._real.append(offsets)


PATIENCE_S = 300.0  # time enough for a worker to be scheduled, pulled and booted
_MARKS_MAX = 10  # Arrivals within a tenth of that time share a deadline.


class Position:
    """From which offset a partition's records count as work.

    That is the group's commit, or the log's start where there is none. Two kinds of record would start
    Jobs for ever, and are set aside once they have waited `PATIENCE_S`: those that a `latest` worker will
    skip for want of a commit, and under `excludePersistentLag` those behind a commit that doesn't move.
    Later records have their own time to wait, so nothing keeps them from starting a Job.
    """

    def __init__(self, settings: KafkaSettings, floor: int = 0) -> None:
        self.commit: int | None = None
        self.floor = floor  # The records before it were committed or set aside.
        self._settings = settings
        self._marks: deque[tuple[float, int]] = deque()  # a deadline, and the end of the records under it

    def follow(self, commit: int | None) -> bool:
        """Returns whether it has changed. Give None for one out of range: a worker resets then too."""
        if commit == self.commit:
            return False
        self.commit = commit
        self._marks.clear()
        if commit is not None:
            self.floor = commit
        elif not (self._skips_old_records or self._settings.scale_to_zero_on_invalid_offset):
            self.floor = 0  # The commit has expired, and a worker will read it all again.
        return True

    def wait(self, end: int, now: float) -> None:
        """Start the clock for new records, and raise the floor past those whose time is up."""
        if not (self._skips_old_records if self.commit is None else self._settings.exclude_persistent_lag):
            return
        marks = self._marks
        while marks and marks[0][0] <= now:
            self.floor = marks.popleft()[1]
        if end <= (marks[-1][1] if marks else self.floor):
            return
        if marks and marks[-1][0] >= now + PATIENCE_S:
            marks[-1] = (marks[-1][0], end)
        else:
            marks.append((now + PATIENCE_S * (1 + 1 / _MARKS_MAX), end))

    @property
    def _skips_old_records(self) -> bool:
        return self._settings.offset_reset_policy == "latest"


@dataclass(slots=True)
class _Tracked:
    position: Position
    backlog: Backlog
    log_start: int
    has_set_aside: bool = False  # since its commit last changed

    def widen(self, log_start: int, end: int) -> None:
        self.log_start, self.backlog.end = max(self.log_start, log_start), max(self.backlog.end, end)


class Lag:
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

    def partitions(self, *, held: bool) -> Partitions | None:
        settings = self._settings
        even = settings.ensure_even_distribution_of_partitions
        if settings.allow_idle_consumers and not even:
            return None
        lagging = sum(each.backlog.ready > 0 for each in self._tracked.values())
        return Partitions(
            lagging, lagging if settings.limit_to_partitions_with_lag else len(self._tracked), even, held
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
            self._tracked[partition].widen(start, end)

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
        each.widen(fetched.log_start, fetched.end)
        if offset <= backlog.scanned and backlog.wants_scan:
            backlog.take_in(fetched.batches())
        return before != (each.log_start, backlog.scanned, backlog.end)

    def scan_again(self) -> None:
        for each in self._tracked.values():
            each.backlog.forget()
