"""What counts as work."""

import asyncio
import random

import pytest

from jobtide.connectors.kafka import fetching, lag, queue
from jobtide.pipeline.events.queues import Partitions
from tests.connectors.watch import connections_count
from tests.servers.waiting import eventually


async def test_the_bell_alone_brings_each_record_and_commits_take_them_away(topics, watch):
    topic = await topics.create(4)
    watched = watch(topic)
    first = await watched.reads(ready=0, consumers=0, partitions=Partitions(0, 4))

    await topics.produce(topic, 6, partition=1)
    await topics.produce(topic, 4, partition=3)
    await watched.reads(ready=10, arrivals=first.arrivals + 10, partitions=Partitions(2, 4))

    await topics.commit(topic, topic, {1: 6, 3: 1})
    await watched.reads(ready=3, arrivals=first.arrivals + 10, partitions=Partitions(1, 4))


async def test_it_joins_no_group_and_moves_no_offset(topics, watch):
    topic = await topics.create(2)
    await topics.produce(topic, 3)
    await topics.commit(topic, topic, {0: 1})
    groups = await topics.groups()
    watched, stranger = watch(topic), watch(topic, consumerGroup="never-seen")
    await topics.produce(topic, 1, partition=1)
    await watched.reads(ready=3)
    await stranger.reads(ready=4)

    assert await topics.committed(topic, topic) == {0: 1}
    assert await topics.groups() == groups
    assert not await topics.was_joined(topic)


@pytest.mark.parametrize("metadata", [{}, {"excludePersistentLag": "true"}])
async def test_markers_and_aborted_records_are_no_work_but_the_next_record_is(topics, watch, metadata):
    topic = await topics.create(3)
    for partition in range(3):
        await topics.produce(topic, 2, partition=partition, transaction="commit")
    await topics.commit(topic, topic, dict.fromkeys(range(3), 2))
    watched = watch(topic, metadata)
    await watched.reads(ready=0)
    await topics.produce(topic, 5, transaction="abort")
    await watched.measured()
    assert {each.ready for each in watched.readings} == {0}

    await topics.produce(topic, 1, transaction="commit")
    await watched.reads(ready=1, arrivals=1, partitions=Partitions(1, 3))
    assert max(each.ready for each in watched.readings) == 1


async def test_an_open_transaction_counts_only_for_workers_that_read_it(topics, watch):
    topic = await topics.create()
    strict, lax = watch(topic), watch(topic, {"isolationLevel": "read_uncommitted"})
    async with topics.transaction(topic, "abort") as producer:
        await producer.send_and_wait(topic, b"doomed")
        await topics.produce(topic, 2)
        await lax.reads(ready=3)
        assert (await strict.measured()).ready == 0
    await strict.reads(ready=2)
    assert (await lax.measured()).ready == 3


async def test_a_commit_inside_an_open_transaction_is_not_out_of_range(topics, watch):
    topic = await topics.create()
    await topics.produce(topic, 5)
    async with topics.transaction(topic, "commit") as producer:
        await producer.send_and_wait(topic, b"open")
        await topics.commit(topic, topic, {0: 6})
        assert (await watch(topic).measured()).ready == 0


async def test_a_long_aborted_transaction_is_scanned_to_its_end(topics, watch):
    topic = await topics.create()
    await topics.produce(topic, [bytes(200)] * 3 * lag.EXACT_MAX, transaction="abort")
    watched = watch(topic)
    await watched.reads(ready=0)
    assert len(watched.readings) == 1


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
async def test_a_commit_may_fall_inside_a_compressed_batch(topics, watch, compression):
    topic = await topics.create()
    await topics.produce(topic, [bytes(100)] * 10, compression=compression)
    await topics.commit(topic, topic, {0: 3})
    await watch(topic).reads(ready=7)


async def test_expired_records_are_no_work(topics, watch):
    topic = await topics.create(2)
    for partition in range(2):
        await topics.produce(topic, 50, partition=partition)
    await topics.expire(topic, 50)
    await topics.commit(topic, topic, {1: 10})
    watched = watch(topic)
    first = await watched.reads(ready=40)

    await topics.expire(topic, 45, partition=1)
    await watched.reads(ready=5, arrivals=first.arrivals)


async def test_what_compaction_removes_is_no_work(topics, watch, hurried, monkeypatch):
    monkeypatch.setattr(queue, "SCAN_AGE_MAX_S", 0.1)
    config = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = await topics.create(config=config)
    async with topics.transaction(topic, "commit", "gzip") as producer:
        for key in b"abaacaad":  # one batch, which is left with holes
            await producer.send(topic, bytes(100), bytes([key]))
    watched = watch(topic)
    await watched.reads(ready=8)
    await asyncio.sleep(0.15)
    await topics.produce(topic, 1, key=b"e")  # The active segment is never compacted.

    await watched.reads(ready=5)
    await topics.commit(topic, topic, {0: 3})
    await watched.reads(ready=4)


async def test_a_long_backlog_is_an_upper_bound_until_it_is_short(topics, watch):
    topic = await topics.create()
    count = 2 * lag.EXACT_MAX
    await topics.produce(topic, [bytes(500)] * count, transaction="commit")
    watched = watch(topic)
    await watched.reads(ready=count + 1)

    await topics.commit(topic, topic, {0: count - 10})
    assert (await watched.measured()).ready == 10


async def test_a_flood_is_counted_but_not_downloaded(topics, watch, monkeypatch):
    monkeypatch.setattr(queue, "FETCH_BURST_BYTES", 2**19)
    monkeypatch.setattr(queue, "FETCH_BYTES_PER_S", 1)
    sizes, read = [], fetching.Fetcher.read

    def measure(self, reply):
        replies = read(self, reply)
        sizes.extend(len(each.data) for each in replies)
        return replies

    monkeypatch.setattr(fetching.Fetcher, "read", measure)
    topic, other = await topics.create(), await topics.create()
    flooded, calm = watch(topic), watch(other)
    await flooded.reads(ready=0)
    for _ in range(100):
        await topics.produce(topic, [random.randbytes(1000)] * 100)
    await topics.produce(other, 1, transaction="commit")

    await flooded.reads(ready=10_000, arrivals=10_000)
    await calm.reads(ready=1)
    assert sum(sizes) < 2**21


async def test_a_commit_that_is_moved_back_or_out_of_range_brings_records_back(topics, watch):
    topic = await topics.create()
    await topics.produce(topic, 5)
    watched = watch(topic)
    for commit, ready in ((5, 0), (2, 3), (99, 5), (4, 1)):
        await topics.commit(topic, topic, {0: commit})
        assert (await watched.measured()).ready == ready


@pytest.mark.parametrize(
    ("metadata", "ready", "partitions"),
    [
        ({}, 6, Partitions(2, 4)),
        ({"allowIdleConsumers": "true"}, 6, None),
        ({"limitToPartitionsWithLag": "true"}, 6, Partitions(2, 2)),
        (
            {"ensureEvenDistributionOfPartitions": "true", "allowIdleConsumers": "1"},
            6,
            Partitions(2, 4, True),
        ),
        ({"partitionLimitation": "1-2,7"}, 1, Partitions(1, 2)),
    ],
)
async def test_partitions_bound_the_jobs(topics, watch, metadata, ready, partitions):
    topic = await topics.create(4)
    await topics.produce(topic, 5)
    await topics.produce(topic, 1, partition=2)
    await watch(topic, metadata).reads(ready=ready, partitions=partitions)


async def test_workers_that_commit_and_leave_are_not_bounded_with_idle_consumers_allowed(topics, watch):
    topic = await topics.create()
    await topics.produce(topic, 5)
    watched = watch(topic, {"allowIdleConsumers": "true"})
    watched.monitor.measure(closely=True)
    for taken in range(1, 6):
        await topics.commit(topic, topic, {0: taken})
        await watched.reads(ready=5 - taken, partitions=None)


async def test_a_new_partition_is_noticed(topics, watch, hurried):
    topic = await topics.create()
    watched = watch(topic, {"scaleToZeroOnInvalidOffset": "true"})
    await watched.reads(ready=0)
    await topics.grow(topic, 2)
    await topics.produce(topic, 2, partition=1)
    await watched.reads(ready=2, partitions=Partitions(1, 2))


async def test_without_a_topic_it_covers_those_that_the_group_has_committed_on(topics, watch, hurried):
    one, two = await topics.create(), await topics.create(2)
    await topics.produce(one, 3)
    await topics.produce(two, 2, partition=1)
    watched = watch("", {"partitionLimitation": "0"}, consumerGroup=one)
    await watched.reads(warning="NoCommittedOffset", ready=0)

    await topics.commit(one, one, {0: 1})
    await topics.commit(one, two, {0: 0})
    await watched.reads(ready=4, partitions=Partitions(2, 3))
    await topics.delete(one)
    await watched.reads(ready=2, partitions=Partitions(1, 2))


async def test_a_report_comes_only_on_a_change_or_when_asked_for(topics, watch, hurried):
    watched = watch(await topics.create())
    await watched.reads(ready=0)
    await asyncio.sleep(0.4)
    assert len(watched.events) == 1

    watched.on_event = lambda _: watched.monitor.measure(closely=False)
    watched.monitor.measure(closely=False)
    await eventually(lambda: len(watched.events) > 5)
    watched.on_event = lambda _: watched.monitor.close()
    count = len(watched.events)
    await asyncio.sleep(0.2)
    assert len(watched.events) <= count + 1


async def test_triggers_share_their_connections_and_come_and_go_alone(topics, watch, connector):
    names = [await topics.create(2) for _ in range(3)]
    watches = [watch(name, consumerGroup=f"{name}-{number}") for name in names for number in range(10)]
    for count in (1, 2):
        for name in names:
            await topics.produce(name, 1, partition=1)
        for watched in watches:
            await watched.reads(ready=count)
        for watched in watches[:15]:
            watched.monitor.close()
        del watches[:15]
        assert connections_count(connector) <= (3 if watches else 0)
