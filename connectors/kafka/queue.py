"""Reads one trigger's lag with as few requests as will do, and listens at the bells of its partitions."""

import math
import random
import time

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka.bell import Bell
from jobtide.connectors.kafka.client import Client, Isolation, Leaders, Partition, by_leader, for_each
from jobtide.connectors.kafka.connection import RefusedError
from jobtide.connectors.kafka.fetching import Fetched, Fetcher
from jobtide.connectors.kafka.lag import Lag
from jobtide.connectors.kafka.settings import KafkaSettings
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Bucket, Budget, Pace
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.notation import format_ranges

# The routine check asks for all that is otherwise remembered or heard: partitions, leaders and bounds.
ROUTINE_AFTER_S = 5.0
ROUTINE_OVERDUE_S = 60.0  # Then it is done even in an urgent reading, since there may be no other kind.
SCAN_AGE_MAX_S = 600.0  # Compaction may since have removed what a scan found.
LAGGING_S = 1.0
MEMBERS_AGE_MAX_S = 0.5
REJOIN_AFTER_S = 2.0  # from one joining to the next, after a bell has failed or a flood has driven us off
# What one trigger may fetch. Its bell stops at half of the burst, which leaves the rest for scanning.
FETCH_BYTES_PER_S = 2**20
FETCH_BURST_BYTES = 2**23
FETCH_COST_MIN_BYTES = 2**14  # So small replies are limited too: to 64 a second.
LISTENING_SHARE = 0.5


class KafkaQueue(Queue):
    """With no topic, it covers those on which the group has a commit."""

    pace = Pace(closely_s=0.025, active_s=0.25, idle_s=0.25)
    pace_with_bell = Pace(closely_s=0.025, active_s=15.0, idle_s=15.0, idle_per_s=10)
    follows_polling_interval = False
    timeout_s = None
    failures_forgiven = 1  # A leader may just have moved.

    def __init__(self, settings: KafkaSettings, context: Context) -> None:
        endpoint, self._group, self._topic = settings.locate(context.parameters)
        self.budget = context.share(Budget, endpoint.servers)
        self._client = context.share(Client, endpoint, context.allowed)
        self._settings, self._context, self._lag = settings, context, Lag(settings)
        self._isolation = Isolation[settings.isolation_level.upper()]
        self._fetched = Bucket(FETCH_BYTES_PER_S, FETCH_BURST_BYTES)
        self._leaders: Leaders = {}
        self._bells: dict[Address, Bell] = {}
        self._heard: Leaders = {}  # the partitions whose bells it has joined
        self._joined_at = self._members_at = -math.inf
        self._has_members = False
        self._topics = {self._topic} if self._topic else set()
        self._coordinator: Address | None = None
        self._leaders_at = -math.inf
        self._scanned_at = time.monotonic()
        self._read_denial: Problem | None = None

    @property
    def _warning(self) -> Problem | None:
        group = f"group {self._group!r}"
        if denial := self._read_denial:
            return Problem("ReadRefused", f"{denial.message}. Polling, and counting every offset as work")
        if not self._topics:
            return Problem("NoCommittedOffset", f"{group} has no commit on any topic: name one in topic")
        if skipped := self._lag.set_aside(with_commit=False):
            return Problem(
                "NoCommittedOffset",
                f"{group} has no commit on {_name(skipped)}, so a worker that resets to latest skips the "
                "records there: use earliest in the worker and in offsetResetPolicy, or commit an offset",
            )
        if stuck := self._lag.set_aside(with_commit=True):
            return Problem(
                "PersistentLag", f"{group} is stuck on {_name(stuck)}: only newer records count there"
            )
        return None

    async def read(self, cause: Cause) -> Measurement:
        try:
            await self._update(cause)
        except ProblemError:
            self._coordinator, self._leaders_at = None, -math.inf
            self.close()
            raise
        self._join_bells()
        lag = self._lag
        return Measurement(
            lag.ready,
            arrivals=lag.count_arrivals(),
            partitions=lag.partitions(held=self._has_members),
            warning=self._warning,
            again_in_s=LAGGING_S if lag.ready else None,  # No bell rings for a commit.
        )

    def close(self) -> None:
        """Leave the bells."""
        for partition, leader in self._heard.items():
            self._bells[leader].leave(self, partition)
        self._heard, self.has_bell = {}, False

    def hear(self, fetched: Fetched, offset: int) -> None:
        was_denied, self._read_denial = self._read_denial is not None, None
        if fetched.data:
            self._spend(len(fetched.data))
        try:
            is_news = self._lag.take_in(fetched, offset)
        except ProblemError as error:
            self.lose_bell(error)
            return
        if fetched.data and not self._may_fetch(LISTENING_SHARE):
            self.close()
        if is_news or was_denied or not self.has_bell:
            self._context.ring()

    def lose_bell(self, error: ProblemError) -> None:
        self.close()
        if isinstance(error, RefusedError) and error.is_denied:
            self._read_denial = error.problem
        else:
            self._leaders_at = -math.inf
        self._context.ring()

    def _join_bells(self) -> None:
        now = time.monotonic()
        if self.has_bell and self._heard == self._leaders:
            return
        if self.has_bell or (now >= self._joined_at + REJOIN_AFTER_S and self._may_fetch(LISTENING_SHARE)):
            self.close()
            self._heard, self._joined_at, self.has_bell = self._leaders, now, True
            ends = self._lag.ends
            for partition, leader in self._heard.items():
                if leader not in self._bells:
                    self._bells[leader] = self._context.share(Bell, self._client, leader, self._isolation)
                self._bells[leader].join(self, partition, ends[partition])

    def _may_fetch(self, share: float = 1.0) -> bool:
        return self._fetched.level(time.monotonic()) < FETCH_BURST_BYTES * share

    def _spend(self, size_bytes: int) -> None:
        self._fetched.add(max(size_bytes, FETCH_COST_MIN_BYTES), time.monotonic())

    async def _update(self, why: Cause) -> None:
        """A bell keeps the ends up to date. While a Job may wait on this, routine checks are put off."""
        knows_ends, is_urgent = self.has_bell and why != "asked", why != "timer"
        now, leaders_before = time.monotonic(), self._leaders
        is_routine = now - self._leaders_at > (ROUTINE_OVERDUE_S if is_urgent else ROUTINE_AFTER_S)
        if is_routine:
            await self._find_leaders()
        # Commits before ends, so that only a commit that is out of range can lie past the end.
        commits = await self._read_commits()
        if is_routine or not knows_ends or self._leaders is not leaders_before or self._past_the_end(commits):
            await self._read_bounds()
            commits = await self._in_range(commits)
        self._lag.follow(commits, time.monotonic())
        if is_routine and now - self._scanned_at > SCAN_AGE_MAX_S:
            self._scanned_at = now
            self._lag.scan_again()
        await self._scan()
        assert self._coordinator
        client, coordinator = self._client, self._coordinator
        may_be_unread = not commits and (self._lag.ready or not self._topics)
        if is_routine and may_be_unread and await client.is_share_group(coordinator, self._group):
            cause = f"{self._group!r} is a share group, whose progress can't be read: name a consumer group"
            raise ProblemError("GroupNotSupported", f"Kafka at {self._client.endpoint}: {cause}")
        if not self._lag.ready:
            self._has_members = False
        elif why == "asked" or (why == "timer" and now > self._members_at + MEMBERS_AGE_MAX_S):
            self._has_members, self._members_at = await client.has_members(coordinator, self._group), now

    async def _find_leaders(self) -> None:
        found = await self._client.leaders(self._topics)
        self._leaders = {
            each: leader for each, leader in found.items() if self._settings.considers(each.number)
        }
        self._leaders_at = time.monotonic()
        self._lag.keep_only(self._leaders)
        if self._topic and not found:
            self._lag.bound({}, {}, {})  # We have looked, so whatever it holds when it appears is new.
            raise self._client.missing(self._topic)
        if self._topic and not self._leaders:
            raise ProblemError(
                "InvalidParameter",
                f"partitionLimitation names none of the {len(found)} partitions of topic {self._topic!r}",
            )

    async def _read_commits(self) -> dict[Partition, int]:
        self._coordinator = self._coordinator or await self._client.coordinator(self._group)
        commits = await self._client.commits(
            self._coordinator, self._group, self._leaders if self._topic else None
        )
        # A topic stays when its commits expire, or its next records would go unnoticed.
        if new_topics := {each.topic for each in commits} - self._topics:
            self._topics |= new_topics
            await self._find_leaders()
        return commits

    async def _read_bounds(self) -> None:
        before = self._lag.ends
        starts = await self._client.starts(self._leaders)
        self._lag.bound(starts, await self._client.ends(self._leaders, self._isolation), before)

    def _past_the_end(self, commits: dict[Partition, int]) -> Leaders:
        ends = self._lag.ends
        return {
            each: leader
            for each, leader in self._leaders.items()
            if commits.get(each, 0) > ends.get(each, -1)
        }

    async def _in_range(self, commits: dict[Partition, int]) -> dict[Partition, int]:
        """An open transaction holds the end back, and a `read_uncommitted` worker may rightly be past it."""
        ends = await self._client.ends(self._past_the_end(commits), Isolation.READ_UNCOMMITTED)
        return {each: commit for each, commit in commits.items() if commit <= ends.get(each, commit)}

    async def _scan(self) -> None:
        scanned = None
        while (offsets := self._lag.unscanned) and offsets != scanned:
            if self._read_denial or not self._may_fetch():
                return
            scanned = offsets
            try:
                await for_each(
                    self._scan_at, by_leader({each: self._leaders[each] for each in offsets}).items()
                )
            except ProblemError as error:
                if error.problem.reason != "MessageTooLarge":
                    raise
                self._spend(2 * FETCH_BURST_BYTES)  # As in a flood, every offset counts as work for now.

    async def _scan_at(self, led: tuple[Address, list[Partition]]) -> None:
        leader, partitions = led
        random.shuffle(partitions)  # A full reply leaves out those named last.
        unscanned = self._lag.unscanned
        offsets = {each: unscanned[each] for each in partitions if each in unscanned}
        fetcher = Fetcher(self._client, self._client.connection(leader, "scanning"), self._isolation)
        replies = await fetcher.fetch(offsets)
        self._spend(sum(len(each.data) for each in replies))
        for fetched in replies:
            if fetched.refusal is None:
                self._lag.take_in(fetched, offsets[fetched.partition])
            elif fetched.refusal.is_denied:
                self._read_denial = fetched.refusal.problem
            else:
                raise fetched.refusal


def _name(partitions: list[Partition]) -> str:
    """Those of the first topic."""
    topic = partitions[0].topic
    numbers = format_ranges(each.number for each in partitions if each.topic == topic)
    return f"partition {numbers} of topic {topic!r}"
