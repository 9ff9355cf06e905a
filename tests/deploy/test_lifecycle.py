"""From `helm install` to `helm uninstall`, on a cluster that has never seen jobtide."""

import shutil

import pytest

from jobtide.connectors.kubernetes.resources import CLUSTER_TRIGGER_AUTHENTICATIONS as SHARED_LOGINS
from tests.commands import ROOT
from tests.connectors.kubernetes.crds import install
from tests.deploy.helm import CHART
from tests.e2e.keda import HANDED_OVER, KedaScaledJobs, install_keda_crd
from tests.e2e.pool import bare_crd
from tests.e2e.scaled_jobs import ScaledJobs, rabbit_trigger
from tests.servers.api import ApiError
from tests.servers.kubernetes import Cluster
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/scaledjobs.jobtide.dev"


@pytest.fixture
def cluster():
    with Cluster() as own:
        yield own


@pytest.fixture
def newer(tmp_path):
    """A later release's chart, in which a CRD has changed."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    crd = chart / "files/scaledjobs.jobtide.dev.yaml"
    crd.write_text(crd.read_text().replace("- jsj", "- newer"))
    return chart


async def test_install_upgrade_and_uninstall(
    release, newer, cluster, api, namespace, rabbitmq, queues, kubelet
):
    assert "serves all namespaces" in await release.install()
    await release.start()
    await check_the_pod_is_restricted(release, api)
    await check_what_is_forbidden(release, namespace, kubelet.node)

    async with ScaledJobs(api, namespace) as ours:
        await check_scaling(ours, api, namespace, rabbitmq, queues)
        assert (await release.pod.stop(), release.complaints) == (0, [])

        await check_keda_after_an_upgrade(release, newer, cluster, api, namespace, rabbitmq, queues)
        assert (await api.get(CRD))["spec"]["names"]["shortNames"] == ["newer"]
        assert (await release.pod.stop(), release.complaints) == (0, [])

        await release.uninstall()
        assert "deletionTimestamp" not in (await api.get(CRD))["metadata"]
        assert len(ours.unfinished["mill"]) == 3
        assert "jobtide" not in cluster.kubectl("get", "clusterroles,clusterrolebindings,deployments", "-A")

    assert "there already" not in await release.install()  # It takes its CRDs back.
    await release.uninstall()
    cluster.kubectl("apply", "-f", ROOT / "deploy/manifests")
    assert cluster.kubectl("get", "deployments", "-n", "jobtide", "-o", "name") == "deployment.apps/jobtide\n"


async def check_the_pod_is_restricted(release, api):
    home = f"/api/v1/namespaces/{release.namespace}"
    await api.patch(home, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
    pod = await release.template() | {"metadata": {"name": "jobtide"}}
    await api.post(f"{home}/pods", pod, dryRun="All")
    assert pod["spec"]["containers"][0].pop("securityContext")["readOnlyRootFilesystem"]
    with pytest.raises(ApiError, match="violates PodSecurity"):
        await api.post(f"{home}/pods", pod, dryRun="All")


async def check_what_is_forbidden(release, namespace, node):
    core, anything = f"/api/v1/namespaces/{namespace}", {"metadata": {"name": "any"}}
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{release.namespace}/leases"
    async with release.account() as account:
        assert (await account.get(f"{leases}/jobtide"))["spec"]["holderIdentity"]
        for request, *arguments in (
            (account.get, "/api/v1/nodes"),
            (account.patch, f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}}),
            (account.delete, f"/api/v1/nodes/{node}"),
            (account.post, f"{core}/pods", anything),
            (account.post, f"{core}/pods/any/eviction", anything),
            (account.get, f"{core}/secrets"),
            (account.post, f"{core}/secrets", anything),
            (account.patch, f"{core}/secrets/any", anything),
            (account.delete, f"{core}/secrets/any"),
            (account.patch, f"/apis/jobtide.dev/v1alpha1/namespaces/{namespace}/scaledjobs/any", anything),
            (account.get, f"{leases}/another"),
        ):
            with pytest.raises(ApiError, match=r"^403: .* cannot "):
                await request(*arguments)
        for verb, allowed in (("get", True), ("update", False)):
            asked = {"resourceAttributes": {"namespace": namespace, "resource": "secrets", "verb": verb}}
            reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
            assert (await account.post(reviews, {"spec": asked}))["status"]["allowed"] == allowed


async def check_scaling(ours, api, namespace, rabbitmq, queues):
    """With a Secret to read, a deadline to set, and a status and Events to write."""
    queue, core = await queues.declare(exchange=True), f"/api/v1/namespaces/{namespace}"
    await api.post(f"{core}/secrets", {"metadata": {"name": "login"}, "stringData": {"url": rabbitmq.url}})
    login = {"secretTargetRef": [{"parameter": "host", "name": "login", "key": "url"}]}
    worker = Worker(queue.name, work=600, ready_on_claim=True)
    await ours.apply(
        "mill", worker.job_spec(), rabbit_trigger("", queue) | login, claimedWhen="Ready", workDeadline="1h"
    )
    await queues.publish(queue, 3)
    await ours.until_status("mill", running=3, unclaimed=0, waiting=0)

    async def is_all_written():
        assert ["activeDeadlineSeconds" in job["spec"] for job in await ours.jobs("mill")] == [True] * 3
        return (await api.get(f"{core}/events", fieldSelector="source=jobtide"))["items"]

    await eventually(is_all_written)


async def check_keda_after_an_upgrade(release, newer, cluster, api, namespace, rabbitmq, queues):
    install_keda_crd(cluster)
    definition = bare_crd(SHARED_LOGINS.group, SHARED_LOGINS.version, SHARED_LOGINS.kind)
    definition["spec"]["scope"] = "Cluster"
    install(cluster, [definition])
    secret = {"metadata": {"name": "login"}, "stringData": {"url": rabbitmq.url}}
    await api.post(f"/api/v1/namespaces/{release.namespace}/secrets", secret)
    login = {"apiVersion": SHARED_LOGINS.api_version, "kind": SHARED_LOGINS.kind, "metadata": {"name": "all"}}
    spec = {"secretTargetRef": [{"parameter": "host", "name": "login", "key": "url"}]}
    await api.post(SHARED_LOGINS.path(), login | {"spec": spec})

    await release.install(
        newer,
        namespaces=[namespace],
        keda={"mode": "takeover"},
        clusterSecrets={"namespace": release.namespace},
    )
    async with KedaScaledJobs(api, namespace) as kedas:
        queue = await queues.declare()
        shared = {"authenticationRef": {"name": "all", "kind": SHARED_LOGINS.kind}}
        await kedas.apply("old", Worker(queue.name).job_spec(), rabbit_trigger("", queue) | shared)
        await kedas.annotate("old", HANDED_OVER)
        await queues.publish(queue)
        await release.start()
        await kedas.until_created("old", 1)
        await kedas.until_reason("old")
