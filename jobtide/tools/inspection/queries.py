"""The two questions. Each answer is the JSON that `-o json` prints, and the text is made from that."""

import time

from jobtide.cluster import cluster_client
from jobtide.connectors.kubernetes.resources import POLICIES, Object
from jobtide.tools.inspection.finding import Target, find, list_if_allowed, list_scaled_jobs
from jobtide.tools.inspection.nodes import explain_node
from jobtide.tools.inspection.summaries import (
    explain_scaled_job,
    lease_warnings,
    read_leases,
    summarize,
    summarize_policy,
)


async def read_status(namespace: str) -> Object:
    """No namespace means all that the user may read."""
    async with cluster_client() as client:
        scaled_jobs, scope = await list_scaled_jobs(client, namespace)
        policies = None if namespace else await list_if_allowed(client, POLICIES.path())
        leases = await read_leases(client, scope, time.time())
    narrowed = [f"you may not list ScaledJobs everywhere, so this is namespace {scope} alone"]
    return {
        "namespace": scope or None,
        "scaledJobs": [summarize(each) for each in scaled_jobs],
        "policies": [summarize_policy(each) for each in policies or ()],
        "leases": leases,
        "warnings": (narrowed if scope != namespace else []) + lease_warnings(leases),
    }


async def read_explanation(target: Target) -> Object:
    async with cluster_client() as client:
        manifest = await find(client, target)
        namespace = manifest["metadata"].get("namespace", "")
        leases = await read_leases(client, namespace, time.time())
        answer = (
            explain_scaled_job(manifest) if namespace else await explain_node(client, manifest, time.time())
        )
    return answer | {"leases": leases, "warnings": answer.get("warnings", []) + lease_warnings(leases)}
