"""Partitions without a commit, and commits that don't move."""

import pytest

from jobtide.connectors.kafka import lag
from jobtide.connectors.kafka.lag import Position
from jobtide.connectors.kafka.settings import KafkaSettings

LATEST = {"offsetResetPolicy": "latest"}
TO_ZERO = {"scaleToZeroOnInvalidOffset": "true"}


@pytest.fixture
def soon(hurried, monkeypatch):
    monkeypatch.setattr(lag, "PATIENCE_S", 0.5)


def readies(watched):
    return [each.ready for each in watched.readings]


@pytest.mark.parametrize("metadata", [{}, LATEST, TO_ZERO, LATEST | TO_ZERO])
async def test_an_empty_topic_has_no_work_until_its_first_record(topics, watch, metadata):
    topic = await topics.create(3)
    watched = watch(topic, metadata)
    await watched.reads(ready=0)
    await topics.produce(topic, 1, partition=2)
    await watched.reads(ready=1)
    assert readies(watched) == [0, 1]


async def test_records_that_a_latest_worker_skips_count_for_a_while(topics, watch, soon):
    topic = await topics.create()
    await topics.produce(topic, 3)
    watched, earliest = watch(topic, LATEST), watch(topic)
    await watched.reads(warning="NoCommittedOffset", ready=0, arrivals=3)
    await topics.produce(topic, 1)
    await watched.reads(warning="NoCommittedOffset", ready=0, arrivals=4)
    assert readies(watched) == [3, 0, 1, 0]

    await topics.commit(topic, topic, {0: 2})
    await watched.reads(ready=2)
    assert readies(earliest)[:2] == [3, 4]


@pytest.mark.parametrize("metadata", [TO_ZERO, LATEST | TO_ZERO])
async def test_scale_to_zero_skips_only_what_was_there_at_the_start(topics, watch, metadata):
    topic = await topics.create()
    await topics.produce(topic, 3)
    watched = watch(topic, metadata)
    await watched.reads(ready=0)
    await topics.produce(topic, 1)
    await watched.reads(ready=1)


async def test_persistent_lag_is_set_aside_until_the_commit_moves(topics, watch, soon):
    topic = await topics.create()
    await topics.produce(topic, 4)
    await topics.commit(topic, topic, {0: 1})
    watched, plain = watch(topic, {"excludePersistentLag": "true"}), watch(topic, LATEST)
    await watched.reads(warning="PersistentLag", ready=0)
    await topics.produce(topic, 1)
    await watched.reads(warning="PersistentLag", ready=0, arrivals=4)
    await topics.commit(topic, topic, {0: 2})
    await plain.reads(ready=3)
    await watched.reads(warning="PersistentLag", ready=0, arrivals=7)

    assert readies(watched) == [3, 0, 1, 0, 3, 0]
    assert readies(plain) == [3, 4, 3]


def test_in_a_steady_stream_each_record_counts_for_its_time_and_little_longer():
    stream = Position(KafkaSettings())
    for second in range(2000):
        stream.wait(end=second + 1, now=second)
        counted = second + 1 - stream.floor
        assert min(second + 1, lag.PATIENCE_S) <= counted <= lag.PATIENCE_S * 1.1 + 1


@pytest.mark.parametrize(("metadata", "floor"), [({"offsetResetPolicy": "earliest"}, 0), (LATEST, 7)])
def test_an_expired_commit_brings_records_back_only_if_workers_will_read_them_again(metadata, floor):
    expiring = Position(KafkaSettings.model_validate(metadata))
    expiring.follow(7)
    expiring.follow(None)
    assert expiring.floor == floor
