import pytest


@pytest.mark.parametrize("compression", [None, "gzip", "snappy", "lz4", "zstd"])
async def test_records_are_read_back(topics, compression):
    topic = await topics.create(2)
    bodies = [b"a" * 500, b"b" * 500]

    assert await topics.produce(topic, bodies, partition=1, compression=compression) == [0, 1]
    assert [(each.partition, each.value) for each in await topics.read(topic)] == [
        (1, each) for each in bodies
    ]


async def test_markers_and_aborted_records_take_offsets(topics):
    topic = await topics.create()
    await topics.produce(topic, 2, transaction="abort")
    await topics.produce(topic, 1, transaction="commit")
    await topics.produce(topic, 1)

    assert [each.offset for each in await topics.read(topic)] == [3, 5]


async def test_commits_are_read_back(topics):
    topic = await topics.create(3)
    await topics.commit(topic, topic, {0: 4, 2: 1})

    assert await topics.committed(topic, topic) == {0: 4, 2: 1}


async def test_the_broker_creates_a_topic_that_is_produced_to(topics):
    topic = topics.name()
    assert not await topics.exists(topic)

    await topics.produce(topic)
    assert await topics.exists(topic)
