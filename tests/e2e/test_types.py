"""One Job for one message on every kind of queue in tests/feeds, all at once."""

import asyncio
from contextlib import AsyncExitStack

from tests.feeds import KINDS
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


async def test_five_messages_and_then_three_get_eight_jobs(running, scaled_jobs, servers, kubelet):
    def taken(feed):
        return sum(bool(each.took_at) for each in kubelet.records if each.queue == feed.name)

    async def wave(count, total):
        await asyncio.gather(*(feed.publish(count) for feed in feeds.values()))

        def all_are_taken():
            assert {kind: taken(feed) for kind, feed in feeds.items()} == dict.fromkeys(feeds, total)
            return True

        await eventually(all_are_taken, timeout=60)
        await asyncio.sleep(3)  # for a spare Job to show, and a queue that is only probed to be seen empty
        created = {kind: scaled_jobs.created(feed.name) for kind, feed in feeds.items()}
        assert created == dict.fromkeys(feeds, total)

    async with AsyncExitStack() as stack:
        makers = {name: await stack.enter_async_context(kind.open(servers)) for name, kind in KINDS.items()}
        feeds = {name: await new_feed() for name, new_feed in makers.items()}
        stack.callback(kubelet.feeds.clear)
        for feed in feeds.values():
            kubelet.feeds[feed.name] = feed
            worker = Worker(feed.name, pull=2, boot=3, work=600, ack="late")
            await scaled_jobs.apply_feed(feed, worker.job_spec())
        for feed in feeds.values():
            await scaled_jobs.until_status(feed.name, waiting=0, counting=feed.counting)
        await wave(5, 5)
        await wave(3, 8)
