import asyncio

import pytest

from jobtide import Pace, Queue
from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.connectors.nats import monitoring
from tests.connectors.watch import watching
from tests.feeds.nats import open_nats
from tests.servers.nats import Nats, NatsCluster
from tests.servers.ports import LOOPBACK
from tests.servers.waiting import eventually

ENDPOINT = "natsServerMonitoringEndpoint"


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(Queue, "pace", Pace(0.05, 0.05, 0.05))


async def test_it_conforms(servers):
    async with open_nats(server := servers[Nats]) as new_feed:
        broken = [{key: "absent"} for key in ("stream", "consumer", "account")]
        await (await new_feed()).check(*broken, {ENDPOINT: f"{LOOPBACK}:{server.port}"})


async def test_the_messages_of_dead_workers_wait_again_and_those_in_progress_do_not(servers):
    async with open_nats(servers[Nats]) as new_feed:
        feed = await new_feed(ack_wait=1)
        await feed.publish(2)
        async with watching(feed.type, feed.keys) as watch:
            await watch.reads(ready=2, arrivals=2)
            acks = [(await feed.take())[1] for _ in range(2)]
            await watch.reads(ready=0, unacked=2)
            reported = len(watch.readings)
            for _ in range(8):
                await asyncio.gather(asyncio.sleep(0.2), *(ack(b"+WPI") for ack in acks))
            assert len(watch.readings) == reported
            await watch.reads(ready=2, unacked=0)
            await eventually(feed.take)
            await watch.reads(ready=1, unacked=1)


async def test_one_request_serves_many_triggers(servers, monkeypatch):
    async def counted(*arguments, **options):
        requests.append(arguments)
        return await fetch(*arguments, **options)

    requests, fetch = [], monitoring.fetch
    monkeypatch.setattr(monitoring, "fetch", counted)
    monkeypatch.setattr(Queue, "pace", Pace(600, 600, 600))
    async with open_nats(servers[Nats]) as new_feed:
        feed = await new_feed()
        async with watching(feed.type, *[feed.keys] * 50) as watch:
            await watch.reads(ready=0)
            await asyncio.sleep(0.2)
    assert len(requests) <= 2


async def test_in_a_cluster_the_leader_is_asked(servers):
    async def check(host, feed):
        keys = feed.keys | {ENDPOINT: f"{host}:{server.monitoring_port}"}
        async with watching(feed.type, keys) as watch:
            await watch.reads(ready=3)
            assert [each.ready for each in watch.readings] == [3]
        async with watching(feed.type, keys, allowed=AllowedHosts((HostPattern(host, None),))) as watch:
            await watch.reported()
            return [each.reason for each in watch.problems]

    with NatsCluster() as server:
        async with open_nats(server) as new_feed:
            for feed in (await new_feed(replicas=3), await new_feed(replicas=1)):
                await feed.publish(3)
                reasons = [await check(host, feed) for host in server.hosts]
                assert sorted(reasons) == [[], ["HostNotAllowed"], ["HostNotAllowed"]]
