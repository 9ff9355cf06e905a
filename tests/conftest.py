import os
from contextlib import ExitStack

import pytest

from tests.servers.api import Api
from tests.servers.install import NotInstalled
from tests.servers.kafka import Kafka
from tests.servers.kafka_topics import Topics
from tests.servers.kubelet import Kubelet
from tests.servers.kubernetes import Cluster
from tests.servers.namespaces import fresh_namespace
from tests.servers.queues import Queues
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.server import Servers

pytest.register_assert_rewrite("tests.e2e.pod_cases", "tests.e2e.scaled_jobs")

SERVER_FIXTURES = {"cluster", "kafka", "rabbitmq", "servers"}
LONG = {"deploy", "e2e", "faults"}


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVER_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.servers)
    # The longest first, so that quick ones fill the gaps at the end of a parallel run.
    items.sort(key=lambda item: not item.get_closest_marker("servers") or item.path.parent.name not in LONG)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


def _fail_skips_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        _path, _line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped with CI=true. {reason}"
    return report


def _run_or_skip(server):
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except NotInstalled as error:
            pytest.skip(str(error))
        yield server


@pytest.fixture(scope="session")
def cluster():
    yield from _run_or_skip(Cluster())


@pytest.fixture(scope="session")
def rabbitmq():
    yield from _run_or_skip(RabbitMQ())


@pytest.fixture(scope="session")
def kafka():
    yield from _run_or_skip(Kafka())


class _ServersOrSkip(Servers):
    def __getitem__(self, kind):
        try:
            return super().__getitem__(kind)
        except NotInstalled as error:
            pytest.skip(str(error))


@pytest.fixture(scope="session")
def servers():
    with _ServersOrSkip() as started:
        yield started


@pytest.fixture
async def api(cluster):
    async with Api(cluster) as client:
        yield client


@pytest.fixture
async def namespace(api):
    async with fresh_namespace(api) as name:
        yield name


@pytest.fixture
async def queues(rabbitmq):
    async with Queues(rabbitmq.url) as made:
        yield made


@pytest.fixture
async def topics(kafka):
    async with Topics(kafka.address) as made:
        yield made


@pytest.fixture
async def kubelet(api, namespace, rabbitmq, queues):  # `queues`, so that they outlast the workers.
    async with Kubelet(api, namespace, rabbitmq.url) as running:
        yield running
