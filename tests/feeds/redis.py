"""Redis lists and streams in each form, used through redis-py."""

from contextlib import asynccontextmanager
from functools import partial

import redis.asyncio

from tests.feeds.feed import Feed, Kind, new_name, no_ack
from tests.servers.ports import LOOPBACK
from tests.servers.redis import Redis, RedisCluster, RedisSentinel

GROUP, FIELD = "workers", "body"


def reach(server):
    """A client of the present primary, and the trigger's metadata and secrets."""
    secrets, port = {"password": server.password}, server.ports[0]
    if isinstance(server, RedisCluster):
        client = redis.asyncio.RedisCluster(LOOPBACK, port, **secrets)
        return client, {"addresses": f"{LOOPBACK}:{port}"}, secrets
    if isinstance(server, RedisSentinel):
        client = redis.asyncio.Redis(host=LOOPBACK, port=server.primary_port, **secrets)
        metadata = {"hosts": LOOPBACK, "ports": str(server.sentinel_port), "sentinelMaster": server.master}
        return client, metadata, secrets | {"sentinelPassword": server.password}
    return (
        redis.asyncio.Redis(host=LOOPBACK, port=port, **secrets),
        {"address": f"{LOOPBACK}:{port}"},
        secrets,
    )


@asynccontextmanager
async def _open(type, form, servers):
    client, where, secrets = reach(servers[form])

    async def new_list():
        async def take():
            body = await client.lpop(name)
            return body and (body, no_ack)

        name = new_name()
        metadata = where | {"listName": name, "listLength": "1"}
        return Feed(name, type, metadata, partial(client.rpush, name), take, secrets=secrets)

    async def new_stream():
        async def take():
            for _, [(entry, fields)] in await client.xreadgroup(GROUP, "worker", {name: ">"}, count=1):
                return fields[FIELD.encode()], partial(client.xack, name, GROUP, entry)
            return None

        name = new_name()
        await client.xgroup_create(name, GROUP, mkstream=True)
        metadata = where | {"stream": name, "consumerGroup": GROUP, "lagCount": "1", "payloadField": FIELD}
        return Feed(
            name, type, metadata, lambda body: client.xadd(name, {FIELD: body}), take, "Exact", secrets
        )

    async with client:
        yield new_stream if type.endswith("streams") else new_list


KINDS = {
    type: Kind(partial(_open, type, form), latency_ratio_max=3)
    for prefix, form in (("redis", Redis), ("redis-sentinel", RedisSentinel), ("redis-cluster", RedisCluster))
    for type in (prefix, f"{prefix}-streams")
}
