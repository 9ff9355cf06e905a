"""How many records of one partition wait for the workers.

Not every offset is work: markers, aborted records and what compaction removed are never delivered.

    start            scanned              end
      |  real ones known  |  all taken as real  |

So the count is exact once `scanned` has reached `end`, and an upper bound until then.
"""

from collections import deque
from collections.abc import Iterable

from jobtide.connectors.kafka.batches import Batch

EXACT_MAX = 1000  # A longer backlog is scanned only as far as its first real record.


class Backlog:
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
