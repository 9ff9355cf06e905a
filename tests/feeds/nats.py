"""JetStream consumers, used through nats-py."""

from contextlib import asynccontextmanager
from functools import partial

import nats

from tests.feeds.feed import Feed, Kind, new_name
from tests.servers.nats import Nats
from tests.servers.ports import LOOPBACK


@asynccontextmanager
async def open_nats(server):
    async def new_feed(*, replicas=1, ack_wait=3600):
        async def take():
            reply = await client.request(
                f"$JS.API.CONSUMER.MSG.NEXT.{name}.work", b'{"no_wait":true}', 5, old_style=True
            )
            return (reply.data, partial(client.request, reply.reply, timeout=5)) if reply.reply else None

        name = new_name()
        await streams.add_stream(name=name, subjects=[f"{name}.*"], storage="memory", num_replicas=replicas)
        await streams.add_consumer(
            name, durable_name="work", filter_subject=f"{name}.work", ack_wait=ack_wait
        )
        await streams.publish(f"{name}.other", b"for another consumer")
        metadata = {"natsServerMonitoringEndpoint": f"{LOOPBACK}:{server.monitoring_port}", "account": "$G"}
        metadata |= {"stream": name, "consumer": "work", "lagThreshold": "1"}
        return Feed(name, "nats-jetstream", metadata, partial(streams.publish, f"{name}.work"), take, "Exact")

    async with await nats.connect(server.url, allow_reconnect=False) as client:
        streams = client.jetstream()
        yield new_feed


KINDS = {"nats-jetstream": Kind(lambda servers: open_nats(servers[Nats]))}
