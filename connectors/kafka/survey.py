"""Brings one trigger's tally up to date, with as few requests as will do."""

import math
import random
import time

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka.client import Client, Isolation, Leaders, Partition, by_leader, for_each
from jobtide.connectors.kafka.fetching import Fetched, Fetcher
from jobtide.connectors.kafka.pace import Allowance
from jobtide.connectors.kafka.problems import RefusedError
from jobtide.connectors.kafka.tally import Tally
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.kafka import KafkaSettings
from jobtide.pipeline.specs.ranges import format_ranges

# The routine check asks for all that is otherwise remembered or heard: partitions, leaders and bounds.
ROUTINE_AFTER_S = 5.0
ROUTINE_OVERDUE_S = 60.0  # Then it is done even in an urgent reading, since there may be no other kind.
SCAN_AGE_MAX_S = 600.0  # Compaction may since have removed what a scan found.


class Survey:
    def __init__(self, client: Client, settings: KafkaSettings, group: str, topic: str | None) -> None:
        """With no topic, it covers those on which the group has a commit."""
        self.tally = Tally(settings)
        self.allowance = Allowance()
        self.isolation = Isolation[settings.isolation_level.upper()]
        self.leaders: Leaders = {}
        self._client, self._settings, self._group, self._topic = client, settings, group, topic
        self._topics = {topic} if topic else set()
        self._coordinator: Address | None = None
        self._leaders_at = -math.inf
        self._scanned_at = time.monotonic()
        self._read_denial: Problem | None = None

    @property
    def warning(self) -> Problem | None:
        group = f"group {self._group!r}"
        if denial := self._read_denial:
            return Problem("ReadRefused", f"{denial.message}. Polling, and counting every offset as work")
        if not self._topics:
            return Problem("NoCommittedOffset", f"{group} has no commit on any topic: name one in topic")
        if skipped := self.tally.set_aside(with_commit=False):
            return Problem(
                "NoCommittedOffset",
                f"{group} has no commit on {_name(skipped)}, so a worker that resets to latest skips the "
                "records there: use earliest in the worker and in offsetResetPolicy, or commit an offset",
            )
        if stuck := self.tally.set_aside(with_commit=True):
            return Problem(
                "PersistentLag", f"{group} is stuck on {_name(stuck)}: only newer records count there"
            )
        return None

    async def update(self, *, knows_ends: bool, is_urgent: bool) -> None:
        """`knows_ends` if a bell keeps them up to date. When it is urgent, routine checks are put off."""
        try:
            await self._update(knows_ends, is_urgent)
        except ProblemError:
            self._coordinator, self._leaders_at = None, -math.inf
            raise

    def hear(self, fetched: Fetched, offset: int) -> bool:
        """What a bell has fetched. Returns whether it held any news."""
        was_denied, self._read_denial = self._read_denial is not None, None
        if fetched.data:
            self.allowance.spend(len(fetched.data))
        return self.tally.take_in(fetched, offset) or was_denied

    def note_fetch_failure(self, error: ProblemError) -> None:
        if isinstance(error, RefusedError) and error.is_denied:
            self._read_denial = error.problem
        else:
            self._leaders_at = -math.inf

    async def _update(self, knows_ends: bool, is_urgent: bool) -> None:
        now, leaders_before = time.monotonic(), self.leaders
        is_routine = now - self._leaders_at > (ROUTINE_OVERDUE_S if is_urgent else ROUTINE_AFTER_S)
        if is_routine:
            await self._find_leaders()
        # Commits before ends, so that only a commit that is out of range can lie past the end.
        commits = await self._read_commits()
        if is_routine or not knows_ends or self.leaders is not leaders_before or self._past_the_end(commits):
            await self._read_bounds()
            commits = await self._in_range(commits)
        self.tally.follow(commits, time.monotonic())
        if is_routine and now - self._scanned_at > SCAN_AGE_MAX_S:
            self._scanned_at = now
            self.tally.scan_again()
        await self._scan()

    async def _find_leaders(self) -> None:
        found = await self._client.leaders(self._topics)
        self.leaders = {
            each: leader for each, leader in found.items() if self._settings.considers(each.number)
        }
        self._leaders_at = time.monotonic()
        self.tally.keep_only(self.leaders)
        if self._topic and not found:
            self.tally.bound({}, {}, {})  # We have looked, so whatever it holds when it appears is new.
            raise self._client.missing(self._topic)
        if self._topic and not self.leaders:
            raise ProblemError(
                "InvalidParameter",
                f"partitionLimitation names none of the {len(found)} partitions of topic {self._topic!r}",
            )

    async def _read_commits(self) -> dict[Partition, int]:
        self._coordinator = self._coordinator or await self._client.coordinator(self._group)
        commits = await self._client.commits(
            self._coordinator, self._group, self.leaders if self._topic else None
        )
        # A topic stays when its commits expire, or its next records would go unnoticed.
        if new_topics := {each.topic for each in commits} - self._topics:
            self._topics |= new_topics
            await self._find_leaders()
        return commits

    async def _read_bounds(self) -> None:
        before = self.tally.ends
        starts = await self._client.starts(self.leaders)
        self.tally.bound(starts, await self._client.ends(self.leaders, self.isolation), before)

    def _past_the_end(self, commits: dict[Partition, int]) -> Leaders:
        ends = self.tally.ends
        return {
            each: leader for each, leader in self.leaders.items() if commits.get(each, 0) > ends.get(each, -1)
        }

    async def _in_range(self, commits: dict[Partition, int]) -> dict[Partition, int]:
        """An open transaction holds the end back, and a `read_uncommitted` worker may rightly be past it."""
        ends = await self._client.ends(self._past_the_end(commits), Isolation.READ_UNCOMMITTED)
        return {each: commit for each, commit in commits.items() if commit <= ends.get(each, commit)}

    async def _scan(self) -> None:
        scanned = None
        while (offsets := self.tally.unscanned) and offsets != scanned:
            if self._read_denial or not self.allowance.allows_scanning:
                return
            scanned = offsets
            await for_each(self._scan_at, by_leader({each: self.leaders[each] for each in offsets}).items())

    async def _scan_at(self, led: tuple[Address, list[Partition]]) -> None:
        leader, partitions = led
        random.shuffle(partitions)  # A full reply leaves out those named last.
        unscanned = self.tally.unscanned
        offsets = {each: unscanned[each] for each in partitions if each in unscanned}
        fetcher = Fetcher(self._client, self._client.line(leader, "scanning"), self.isolation)
        replies = await fetcher.fetch(offsets)
        self.allowance.spend(sum(len(each.data) for each in replies))
        for fetched in replies:
            if fetched.refusal is None:
                self.tally.take_in(fetched, offsets[fetched.partition])
            elif fetched.refusal.is_denied:
                self._read_denial = fetched.refusal.problem
            else:
                raise fetched.refusal


def _name(partitions: list[Partition]) -> str:
    """Those of the first topic."""
    topic = partitions[0].topic
    numbers = format_ranges(each.number for each in partitions if each.topic == topic)
    return f"partition {numbers} of topic {topic!r}"
