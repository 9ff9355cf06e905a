"""SQS and Azure queues, used without jobtide's own clients."""

import time
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import orjson
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from azure.storage.queue.aio import QueueServiceClient

from tests.feeds.feed import Feed, Kind, new_name
from tests.servers.clouds import Azurite, ElasticMQ

AWS_KEYS = {"awsAccessKeyID": "AKIDEXAMPLE", "awsSecretAccessKey": "not-a-real-secret"}
WORK_S = 3600


class Sqs:
    def __init__(self, url):
        self.url = url

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(headers={"Content-Type": "application/x-amz-json-1.0"})
        return self

    async def __aexit__(self, *exc_info):
        await self._session.close()

    async def relay(self, target, body):
        async with self._session.post(self.url, data=body, headers={"X-Amz-Target": target}) as reply:
            return reply.status, await reply.read()

    async def call(self, action, **request):
        status, body = await self.relay(f"AmazonSQS.{action}", orjson.dumps(request))
        assert status == 200, body
        return orjson.loads(body or b"{}")

    async def new_feed(self, *, fifo=False, endpoint=None):
        async def take():
            reply = await self.call("ReceiveMessage", QueueUrl=url, VisibilityTimeout=WORK_S)
            for each in reply.get("Messages") or ():
                ack = partial(self.call, "DeleteMessage", QueueUrl=url, ReceiptHandle=each["ReceiptHandle"])
                return each["Body"].encode(), ack
            return None

        def send(body, **fields):
            return self.call("SendMessage", QueueUrl=url, MessageBody=body.decode(), **fields)

        name = new_name()
        kind = {"FifoQueue": "true", "ContentBasedDeduplication": "true"} if fifo else {}
        url = (await self.call("CreateQueue", QueueName=name + ".fifo" * fifo, Attributes=kind))["QueueUrl"]
        metadata = {"queueURL": url, "awsRegion": "eu-west-1", "awsEndpoint": endpoint or self.url}
        return Feed(name, "aws-sqs-queue", metadata | {"queueLength": "1"}, send, take, secrets=AWS_KEYS)


@asynccontextmanager
async def sqs_proxy(sqs, *, stale_s=0.0, on_request=lambda request, body: None):
    """Gives its URL. Counts are `stale_s` old, and `on_request` may answer in the server's place."""
    histories = defaultdict(deque)

    async def answer(request):
        target, body = request.headers["X-Amz-Target"], await request.content.read()
        if (own := on_request(request, body)) is not None:
            return own
        status, reply = await sqs.relay(target, body)
        if target.endswith("GetQueueAttributes"):
            (history := histories[body]).append((now := time.monotonic(), status, reply))
            while len(history) > 1 and history[1][0] <= now - stale_s:
                history.popleft()
            _, status, reply = history[0]
        return web.Response(status=status, body=reply)

    async with RawTestServer(answer) as server:
        yield str(server.make_url(""))


@asynccontextmanager
async def _open_sqs(servers):
    async with Sqs(servers[ElasticMQ].url) as sqs:
        yield sqs.new_feed


@asynccontextmanager
async def _open_stale_sqs(servers):
    """By more than a pull and a boot, so that workers hold messages which still seem to wait."""
    async with Sqs(servers[ElasticMQ].url) as sqs, sqs_proxy(sqs, stale_s=7) as url:
        yield partial(sqs.new_feed, endpoint=url)


@asynccontextmanager
async def open_azure(servers, kind=Azurite, **options):
    async def new_feed():
        async def take():
            message = await queue.receive_message(visibility_timeout=WORK_S)
            return message and (message.content.encode(), partial(queue.delete_message, message))

        queue = await service.create_queue(name := new_name())
        metadata, secrets = {"queueName": name, "queueLength": "1"}, {"connection": server.connection()}
        return Feed(
            name,
            "azure-queue",
            metadata,
            lambda body: queue.send_message(body.decode()),
            take,
            secrets=secrets,
        )

    server = servers[kind]
    async with QueueServiceClient.from_connection_string(
        server.connection(), use_env_settings=False, **options
    ) as service:
        yield new_feed


KINDS = {
    "aws-sqs-queue": Kind(_open_sqs),
    "aws-sqs-queue, counts 7 s old": Kind(_open_stale_sqs, is_benched=False),
    "azure-queue": Kind(open_azure),
}
