"""The usual fixtures, on servers that real pods can reach. scripts/check-real-pods runs these tests."""

import os

import pytest

from tests.real_node.servers import Node, PodsCluster, PodsRabbitMQ

# A kubelet must never start outside the namespaces of isolate.sh.
ISOLATED = "JOBTIDE_TEST_ISOLATED" in os.environ
collect_ignore_glob = [] if ISOLATED else ["*"]


@pytest.fixture(scope="session")
def cluster():
    if not ISOLATED:
        pytest.exit("Run these tests with scripts/check-real-pods.")
    with PodsCluster() as running:
        yield running


@pytest.fixture(scope="session")
def rabbitmq(cluster):
    with PodsRabbitMQ() as running:
        yield running


@pytest.fixture(scope="session")
def node(cluster):
    with Node(cluster) as running:
        yield running
