"""Queues in memory, whose lengths are served as JSON, to Prometheus, and by an external scaler."""

import asyncio
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.encoding.base import CodecBase
from grpclib.server import Server

from tests.feeds.feed import Feed, Kind, new_name, no_ack
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.prometheus import Prometheus

TOKEN = "the-right-token"


class Memory:
    def __init__(self):
        self.queues, self.changed = {}, defaultdict(asyncio.Event)

    async def new_feed(self, type, metadata, **secrets):
        """`{name}` in the metadata stands for the queue's."""

        async def send(body):
            queue.append(body)
            self.changed[name].set()

        async def take():
            return (queue.popleft(), no_ack) if queue else None

        queue = self.queues[name := new_name()] = deque()
        metadata = {key: value.replace("{name}", name) for key, value in metadata.items()}
        return Feed(name, type, metadata, send, take, secrets=secrets)


@asynccontextmanager
async def serving(handle, port=0, tls=None):
    """Gives the URL of an HTTP server."""
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
        yield f"{'https' if tls else 'http'}://{LOOPBACK}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def _open_api(servers):
    async def handle(request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized
        if (queue := memory.queues.get(request.path[1:])) is None:
            raise web.HTTPNotFound
        return web.json_response({"queue": {"waiting": len(queue)}})

    memory = Memory()
    async with serving(handle) as url:
        metadata = {
            "url": url + "/{name}",
            "valueLocation": "queue.waiting",
            "targetValue": "1",
            "authMode": "bearer",
        }
        yield partial(memory.new_feed, "metrics-api", metadata, token=TOKEN)


@asynccontextmanager
async def _open_prometheus(servers):
    async def handle(request):
        return web.Response(
            text="".join(f'waiting{{queue="{k}"}} {len(v)}\n' for k, v in memory.queues.items())
        )

    memory, server = Memory(), servers[Prometheus]
    async with serving(handle, server.scraped_port):
        metadata = {"serverAddress": server.url, "query": 'sum(waiting{queue="{name}"})', "threshold": "1"}
        yield partial(memory.new_feed, "prometheus", metadata)


class _Bytes(CodecBase):
    """So that the scaler shares no description of the messages with the connector."""

    __content_subtype__ = "proto"

    def encode(self, message, message_type):
        return message

    def decode(self, data, message_type):
        return data


def fields_of(message):
    """Each as its number and its bytes."""
    return [(each.field_number, each.data) for each in UnknownFieldSet(Empty.FromString(message))]


def metric(value):
    """A GetMetricSpecResponse or a GetMetricsResponse, with the name `m` and a whole number under 128."""
    return b"\x0a\x05\x0a\x01m\x10%c" % value


class Scaler:
    """`replies` has, by method, what to say in place of the truth."""

    def __init__(self, memory):
        self.memory, self.replies, self.references = memory, {}, []

    def __mapping__(self):
        unary = dict.fromkeys(("GetMetricSpec", "GetMetrics", "IsActive"), Cardinality.UNARY_UNARY)
        return {
            f"/externalscaler.ExternalScaler/{method}": Handler(
                partial(self._answer, method), kind, bytes, bytes
            )
            for method, kind in (unary | {"StreamIsActive": Cardinality.UNARY_STREAM}).items()
        }

    async def _answer(self, method, stream):
        reference = await stream.recv_message()
        if method == "GetMetrics":
            [(_, reference), name] = fields_of(reference)
            assert name == (2, b"m")
        fields = fields_of(reference)
        metadata = dict(
            [text.decode() for _, text in fields_of(data)] for number, data in fields if number == 3
        )
        self.references[:] = [{number: data for number, data in fields if number < 3}, metadata]
        if (queue := self.memory.queues.get(metadata["queue"])) is None:
            raise GRPCError(Status.NOT_FOUND, str(metadata))
        while method == "StreamIsActive":
            await (changed := self.memory.changed[metadata["queue"]]).wait()
            changed.clear()
            await stream.send_message(b"\x08\x01")
        truth = {
            "GetMetricSpec": metric(1),
            "GetMetrics": metric(len(queue)),
            "IsActive": b"\x08%c" % bool(queue),
        }
        await stream.send_message((truth | self.replies)[method])


@asynccontextmanager
async def running_scaler(tls=None):
    scaler = Scaler(Memory())
    with reserved_port() as port:
        async with Server([scaler], codec=_Bytes()) as server:
            await server.start(LOOPBACK, port, ssl=tls)
            scaler.metadata = {"scalerAddress": f"{LOOPBACK}:{port}", "queue": "{name}"}
            yield scaler


@asynccontextmanager
async def _open_scaler(type, servers):
    async with running_scaler() as scaler:
        yield partial(scaler.memory.new_feed, type, scaler.metadata)


KINDS = {
    "prometheus": Kind(_open_prometheus),
    "metrics-api": Kind(_open_api),
    **{type: Kind(partial(_open_scaler, type)) for type in ("external", "external-push")},
}
