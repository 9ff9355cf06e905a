import asyncio

import pytest
from aiohttp import web

from jobtide import ProblemError, check_mailbox
from jobtide.connectors.sqs.settings import SqsSettings
from tests.feeds.clouds import AWS_KEYS, sqs_proxy
from tests.servers.token_service import signer_of
from tests.servers.waiting import eventually

WHY = {f"x-jobtide-note-{number}": "é\uffff" for number in range(9)}


def refuse_wrong_keys(request, body):
    if not signer_of(request, body, {AWS_KEYS["awsAccessKeyID"]: AWS_KEYS["awsSecretAccessKey"]}):
        return web.json_response({"__type": "com.amazon.coral.service#InvalidSignatureException"}, status=403)
    return None


async def test_it_conforms(sqs, watch):
    async with sqs_proxy(sqs, on_request=refuse_wrong_keys) as url:
        read, dispatched, other = [await sqs.new_feed(endpoint=url) for _ in range(3)]
        wrong, absent = {"awsSecretAccessKey": "wrong-secret"}, {"queueURL": f"{sqs.url}/000000000000/absent"}
        await asyncio.gather(
            read.check(wrong, absent, binary=False),
            check_mailbox(
                SqsSettings,
                dispatched.keys,
                publish=dispatched.send,
                dead_letter=f"{other.name}-dead",
                binary=False,
            ),
            watch(other, **wrong).fails("AuthenticationFailed"),
            watch(other, **absent).fails("QueueNotFound"),
        )


async def test_delayed_messages_count_on_request_and_a_stray_error_is_no_outage(sqs, watch):
    errors = [web.Response(status=500)]
    async with sqs_proxy(sqs, on_request=lambda *_: errors.pop() if errors else None) as url:
        feed = await sqs.new_feed(endpoint=url)
        await feed.send(b"later", DelaySeconds=600)
        await feed.send(b"now")
        plain = watch(feed)
        await plain.reads(ready=1, unacked=0, stale=True)
        await watch(feed, scaleOnDelayed="true").reads(ready=2)
        assert (errors, plain.problems) == ([], [])


async def test_a_cancelled_take_costs_no_message(sqs, open_mailbox):
    feed = await sqs.new_feed()
    mailbox = open_mailbox(feed)
    waiting = asyncio.create_task(mailbox.take(10, ()))
    assert not (await asyncio.wait([waiting], timeout=0.3))[0]
    waiting.cancel()
    await feed.send(b"work")
    await asyncio.sleep(0.3)
    assert (await eventually(feed.take, timeout=10))[0] == b"work"


async def test_a_server_that_does_not_wait_is_not_asked_without_pause(sqs, open_mailbox):
    async with sqs_proxy(sqs, on_request=lambda *_: web.json_response({})) as url:
        taking = asyncio.create_task(open_mailbox(await sqs.new_feed(endpoint=url)).take(1, ()))
        assert not (await asyncio.wait([taking], timeout=0.5))[0]
        assert await taking == []


@pytest.mark.parametrize("letters_name", ["dead", "dead.fifo"])
async def test_a_letter_keeps_its_group_and_ten_attributes(sqs, open_mailbox, letters_name):
    feed = await sqs.new_feed(fifo=True)
    mailbox, name = open_mailbox(feed), f"{feed.name}-{letters_name}"
    attributes = {f"a{number}": {"DataType": "Number", "StringValue": str(number)} for number in range(9)}
    attributes["raw"] = {"DataType": "Binary", "BinaryValue": "/wA="}
    await feed.send(b"work", MessageGroupId="tenant-7", MessageAttributes=attributes)
    [first] = await mailbox.take(1, ())
    before = mailbox.describe(first.message)
    assert (before.key, len(before.headers), before.headers["raw"]) == ("tenant-7", 10, "/wA=")

    await mailbox.dead_letter(name, first.message, WHY)
    await first.ack()
    letters, count = await mailbox.open_dead_letters(name)
    [letter] = await letters.take(1, ())
    assert (count, letters.describe(letter.message).headers) == (1, before.headers | WHY)
    await mailbox.send_back(letter.message)  # within the five minutes in which SQS drops an equal body
    await letters.aclose()
    url = feed.metadata["queueURL"]
    reply = await sqs.call(
        "ReceiveMessage", QueueUrl=url, MessageAttributeNames=["All"], AttributeNames=["All"]
    )
    [back] = reply["Messages"]
    assert (back["Attributes"]["MessageGroupId"], back["MessageAttributes"]) == ("tenant-7", attributes)


@pytest.mark.parametrize(
    ("keys", "endpoint"),
    [
        ({"queueURL": "https://sqs.eu-west-1.amazonaws.com/1/a"}, "https://sqs.eu-west-1.amazonaws.com/"),
        ({"queueURL": "a.fifo", "awsRegion": "cn-north-1"}, "https://sqs.cn-north-1.amazonaws.com.cn/"),
        (
            {"queueURL": "http://b.invalid/1/a", "awsRegion": "us-gov-west-1"},
            "https://sqs.us-gov-west-1.amazonaws.com/",
        ),
        (
            {"queueURL": "a", "awsRegion": "local", "awsEndpoint": "http://Mq.invalid:93"},
            "http://mq.invalid:93/",
        ),
    ],
)
def test_requests_go_to_the_endpoint_whatever_the_url_says(keys, endpoint):
    assert SqsSettings().locate(keys | AWS_KEYS).endpoint == endpoint


@pytest.mark.parametrize(
    "change",
    [
        {"awsRegion": "s3-us-west-1"},
        {"awsRegion": "x.invalid/"},
        {"awsEndpoint": "http://user:hidden@a.invalid"},
        {"queueURL": "two hidden words"},
        {"awsAccessKeyID": ""},
        {"awsSessionToken": "hidden\r\nHost: b"},
    ],
)
def test_wrong_keys_are_named(change, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-controllers")
    with pytest.raises(ProblemError, match=f"^{next(iter(change))} ") as raised:
        SqsSettings().locate({"queueURL": "a", "awsRegion": "us-east-1"} | AWS_KEYS | change)
    assert "hidden" not in str(raised.value)
