"""The usual fixtures, on servers that real pods can reach. scripts/check-real-pods runs these tests."""

import json
import os

import pytest

from tests.deploy.helm import CHART, helm
from tests.e2e.scaled_jobs import ScaledJobs
from tests.real_node.install import ROOT
from tests.real_node.servers import Node, PodsCluster, PodsRabbitMQ, Workers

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


@pytest.fixture(scope="session")
def release(cluster, node):
    """The image, built and running under the chart. Neither replica may restart or log an error."""
    node.images.build("jobtide:test", ROOT / "deploy/Dockerfile", ROOT)
    values = {"image": {"tag": "test"}, "dispatch": {"enabled": True}}
    options = ("--namespace=jobtide", "--create-namespace", "--wait", "--timeout=100s")
    try:
        helm("install", "jobtide", CHART, *options, values=values, kubeconfig=cluster.kubeconfig)
        yield
    finally:
        print(*node.logs("jobtide")[-200:], sep="\n")
    restarts = "--output=jsonpath={.items[*].status.containerStatuses[*].restartCount}"
    assert cluster.kubectl("get", "pods", "--namespace=jobtide", restarts) == "0 0"
    assert [line for line in node.logs("jobtide") if json.loads(line)["level"] == "error"] == []


@pytest.fixture(scope="session")
def examples_image(node):
    node.images.build("jobtide-examples:1", ROOT / "examples/workers/Dockerfile", ROOT / "examples/workers")


@pytest.fixture(scope="session")
def worker_image(node, release, rabbitmq):
    dockerfile = ROOT / "tests/real_node/worker.Dockerfile"
    node.images.build("worker:1", dockerfile, ROOT / "tests", RABBITMQ_URL=rabbitmq.url)


@pytest.fixture
async def scaled_jobs(release, api, namespace):
    async with ScaledJobs(api, namespace) as made:
        yield made


@pytest.fixture
def kubelet(node, worker_image, namespace):
    return Workers(node, namespace)
