import aiormq
import pytest
from pamqp.body import ContentBody
from pamqp.commands import Basic, Queue
from pamqp.frame import marshal
from pamqp.header import ContentHeader
from pamqp.heartbeat import Heartbeat

from jobtide.connectors.rabbitmq import wire
from jobtide.connectors.rabbitmq.wire import FrameFilter, passive_declare

REPLY = marshal(Queue.DeclareOk("work", 3, 0), 2)
HEARTBEAT = marshal(Heartbeat(), 0)
HEADER_BYTES = len(ContentHeader().marshal())


def delivery(tag, *parts):
    header = ContentHeader(body_size=sum(map(len, parts)))
    frames = [Basic.Deliver(tag, 1, False, "exchange", "key"), header, *map(ContentBody, parts)]
    return b"".join(marshal(frame, 1) for frame in frames)


@pytest.mark.parametrize("chunk_bytes", [1, 2, 7, 19, 64, 10_000])
async def test_copies_are_counted_and_all_else_passes_however_it_is_cut(chunk_bytes):
    stream = REPLY + delivery("a") + HEARTBEAT + delivery("b", REPLY, b"x" * 100) + REPLY
    copies = []
    frames = FrameFilter(lambda *copy: copies.append(copy))
    for start in range(0, len(stream), chunk_bytes):
        frames.feed_data(stream[start : start + chunk_bytes])
    frames.feed_eof()
    assert await frames.read() == REPLY + HEARTBEAT + REPLY
    assert copies == [(b"a", HEADER_BYTES), (b"b", HEADER_BYTES + len(REPLY) + 100)]


@pytest.mark.parametrize("stream", [b"HTTP/1.1 400 Bad Request\r\n", b"\x01\x00\x00\xff\xff\xff\xff"])
async def test_what_is_not_a_frame_is_refused_rather_than_buffered(stream):
    frames = FrameFilter(lambda *copy: None)
    frames.feed_data(stream)
    with pytest.raises(aiormq.ProtocolSyntaxError):
        await frames.read()


@pytest.mark.parametrize("chunk_bytes", [1, 7, 10_000])
async def test_an_awaited_count_is_taken_out_for_its_own_channel_only(chunk_bytes):
    stream = REPLY + marshal(Queue.DeclareOk("other", 70_000, 2), 300) + HEARTBEAT
    frames = FrameFilter(lambda *copy: None)
    replies = []
    frames.awaited_counts[300] = lambda *counts: replies.append(counts)
    for start in range(0, len(stream), chunk_bytes):
        frames.feed_data(stream[start : start + chunk_bytes])
    frames.feed_eof()
    assert (replies, await frames.read()) == ([(70_000, 2)], REPLY + HEARTBEAT)


async def test_the_library_hears_of_a_broker_that_sends_only_what_is_taken_out(monkeypatch):
    monkeypatch.setattr(wire, "SIGN_OF_LIFE_S", -1)
    frames = FrameFilter(lambda *copy: None)
    frames.awaited_counts[2] = lambda *counts: None
    frames.feed_data(delivery("a") + REPLY)
    frames.feed_eof()
    assert await frames.read() == HEARTBEAT + HEARTBEAT


@pytest.mark.parametrize("name", ["work", "bücher/π", "x" * 255])
def test_a_passive_declare_is_what_the_library_would_send(name):
    assert passive_declare(300, name) == marshal(Queue.Declare(queue=name, passive=True), 300)
