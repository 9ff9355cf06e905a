from contextlib import AsyncExitStack

import pytest

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.poller import Poller
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests.connectors.watch import Watch, mailboxes
from tests.feeds.clouds import Sqs, open_azure
from tests.servers.clouds import ElasticMQ


@pytest.fixture
async def sqs(servers):
    async with Sqs(servers[ElasticMQ].url) as made:
        yield made


@pytest.fixture
async def new_azure_feed(servers):
    async with open_azure(servers) as made:
        yield made


@pytest.fixture
async def watch():
    poller = Poller(AllowedHosts())

    def start(feed, **changes):
        keys = feed.keys | changes
        return Watch(poller, TRIGGER_TYPES[feed.type].model_validate(keys), keys)

    yield start
    await poller.aclose()


@pytest.fixture
async def open_mailbox():
    async with mailboxes() as opened, AsyncExitStack() as closing:

        def open_one(feed, **changes):
            keys = feed.keys | changes
            mailbox = opened(TRIGGER_TYPES[feed.type].model_validate(keys), keys)
            closing.push_async_callback(mailbox.aclose)
            return mailbox

        yield open_one
