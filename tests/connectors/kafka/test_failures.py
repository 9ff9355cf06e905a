import asyncio
from dataclasses import replace

from jobtide.connectors.kafka import fetching
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.waiting import eventually


async def test_a_missing_topic_is_a_failure_until_it_appears_and_is_never_created(topics, watch):
    topic = topics.name()
    watched = watch(topic, {"scaleToZeroOnInvalidOffset": "true"})
    for count in (3, 1):
        assert topic in (await watched.fails("QueueNotFound")).message
        await asyncio.sleep(0.5)
        assert not await topics.exists(topic)
        await topics.create(name=topic)
        await topics.produce(topic, count)
        await watched.reads(ready=count)
        await topics.delete(topic)


async def test_a_partition_limitation_that_names_no_partition_is_a_failure(topics, watch):
    problem = await watch(await topics.create(2), {"partitionLimitation": "2-5"}).fails("InvalidParameter")
    assert "partitionLimitation" in problem.message


async def test_an_outage_is_a_failure_and_the_bell_is_back_after_it(kafka, topics, watch):
    topic = await topics.create()
    await topics.produce(topic, 2)
    async with kafka.proxy() as proxy:
        watched = watch(topic, bootstrapServers=kafka.proxied_address)
        await watched.reads(ready=2)
        await proxy.down()
        await watched.fails("BrokerUnreachable")
        await topics.produce(topic, 1, transaction="commit")
        await proxy.up()
        await watched.reads(ready=3, arrivals=3)
        assert [each.ready for each in watched.readings] == [2, 3]

        await topics.commit(topic, topic, {0: 3})
        await watched.reads(ready=0)
        await topics.produce(topic, 1)
        await watched.reads(ready=1)


async def test_a_frozen_broker_is_a_failure_though_nothing_was_asked(kafka, topics, watch, impatient):
    topic = await topics.create()
    async with kafka.proxy() as proxy:
        watched = watch(topic, bootstrapServers=kafka.proxied_address)
        await watched.reads(ready=0)
        proxy.freeze()
        assert "doesn't answer" in (await watched.fails("BrokerUnreachable")).message
        await topics.produce(topic, 1)
        proxy.thaw()
        await watched.reads(ready=1)


async def test_a_closed_connection_is_opened_again_without_a_failure(kafka, topics, watch):
    topic = await topics.create()
    async with kafka.proxy() as proxy:
        watched = watch(topic, bootstrapServers=kafka.proxied_address)
        await watched.reads(ready=0)
        await asyncio.sleep(0.7)
        await proxy.cut()
        await topics.produce(topic, 1)
        await watched.reads(ready=1)
        assert watched.problems == []


async def test_many_triggers_try_a_dead_broker_together(kafka, topics, watch):
    async with kafka.proxy() as proxy:
        proxy.freeze()
        watches = [watch(topics.name(), bootstrapServers=kafka.proxied_address) for _ in range(50)]
        await eventually(lambda: proxy.accepted)
        await proxy.cut()
        for watched in watches:
            await watched.fails("BrokerUnreachable")
        assert proxy.accepted <= 2


async def test_a_trigger_that_is_closed_as_it_starts_leaves_no_connection(kafka, watch):
    async with kafka.proxy() as proxy:
        for turns in range(4):
            watched = watch("any", bootstrapServers=kafka.proxied_address)
            for _ in range(turns):
                await asyncio.sleep(0)
            watched.monitor.close()
        await asyncio.sleep(0.2)
        assert proxy.connections == 0


async def test_one_live_bootstrap_server_is_enough(kafka, topics, watch):
    with reserved_port() as dead:
        watched = watch(await topics.create(), bootstrapServers=f"{LOOPBACK}:{dead}, {kafka.address}")
        await watched.reads(ready=0)
    assert watched.problems == []


async def test_the_bell_outlives_its_fetch_session(topics, watch, monkeypatch):
    send, sessions = fetching.Fetcher.send, []

    async def lose_a_session(self, request):
        sessions.append(session := request.session)
        is_lost = session[1] > 0 and sum(epoch > 0 for _, epoch in sessions) == 1
        return await send(self, replace(request, session=(session[0] ^ is_lost, session[1])))

    monkeypatch.setattr(fetching.Fetcher, "send", lose_a_session)
    topic = await topics.create()
    watched = watch(topic)
    await eventually(lambda: len(sessions) >= 4)
    await topics.produce(topic, 1)

    await watched.reads(ready=1)
    assert [epoch for _, epoch in sessions[:4]] == [0, 1, 0, 1]


async def test_a_report_that_raises_does_not_end_the_monitor(topics, watch, caplog):
    topic = await topics.create()
    watched = watch(topic)
    watched.on_event = lambda event: 1 / event.reading.ready
    await watched.reads(ready=0)
    await topics.produce(topic, 1)
    await watched.reads(ready=1)

    assert "could not be handled" in caplog.text
    caplog.clear()
