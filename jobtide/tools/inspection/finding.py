"""Reading as much as the user may, and finding the ScaledJob or node that a name means."""

from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import KubernetesClient, Query
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.keda import as_ours, is_handed_over
from jobtide.connectors.kubernetes.resources import KEDA_SCALED_JOBS, NODES, SCALED_JOBS, Object
from jobtide.errors import InputError, RunError

_NAMED_MAX = 5


async def _list(client: KubernetesClient, path: str, query: Query | None = None) -> list[Object]:
    return [item async for page in client.pages(path, query or {}) for item in page.get("items") or ()]


async def list_if_allowed(
    client: KubernetesClient, path: str, query: Query | None = None
) -> list[Object] | None:
    """None if it is forbidden. A kind that the cluster lacks has no objects."""
    try:
        return await _list(client, path, query)
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            return None
        if error.status == HTTPStatus.NOT_FOUND:
            return []
        raise


async def list_scaled_jobs(
    client: KubernetesClient, namespace: str, query: Query | None = None
) -> tuple[list[Object], str]:
    """Ours, and KEDA's that are taken over, with the namespace that was read.

    That is the context's, for a user who asks for all and may not see them.
    """
    try:
        ours: list[Object] | None = await _list(client, SCALED_JOBS.path(namespace), query)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            fix = "run jobtide crds | kubectl apply -f -"
            raise RunError(f"the cluster has no ScaledJob CRD; {fix}") from None
        if error.status != HTTPStatus.FORBIDDEN or namespace:
            raise
        namespace = client.namespace
        ours = await list_if_allowed(client, SCALED_JOBS.path(namespace), query)
    if ours is None:
        raise RunError(f"you may list ScaledJobs neither everywhere nor in {namespace}; pass -n NAMESPACE")
    kedas = await list_if_allowed(client, KEDA_SCALED_JOBS.path(namespace), query) or ()
    return [*ours, *(as_ours(each) for each in kedas if is_handed_over(each))], namespace


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    namespace: str = ""
    is_scaled_job: bool = False
    is_node: bool = False


def title_of(manifest: Object) -> str:
    """As `explain` takes it."""
    metadata = manifest["metadata"]
    return f"{metadata.get('namespace', 'node')}/{metadata['name']}"


async def find(client: KubernetesClient, target: Target) -> Object:
    by_name = {"fieldSelector": f"metadata.name={target.name}"}
    if target.is_node or target.namespace:
        resource = NODES if target.is_node else SCALED_JOBS
        try:
            return await client.get(resource.path(target.namespace, target.name))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        if not target.is_node and (kedas := (await list_scaled_jobs(client, target.namespace, by_name))[0]):
            return kedas[0]
        raise await _unknown(client, target)
    matches = [] if target.is_scaled_job else await list_if_allowed(client, NODES.path(), by_name) or []
    try:
        matches += (await list_scaled_jobs(client, "", by_name))[0]
    except RunError:
        if not matches:
            raise
    if len(titles := sorted(set(map(title_of, matches)))) > 1:  # ours comes before its namesake of KEDA's
        more = f", or one of {len(titles) - _NAMED_MAX} more" if len(titles) > _NAMED_MAX else ""
        raise InputError(f"{target.name} is ambiguous; name {' or '.join(titles[:_NAMED_MAX])}{more}")
    if not matches:
        raise await _unknown(client, target)
    return matches[0]


async def _unknown(client: KubernetesClient, target: Target) -> RunError:
    others: list[Object] = []
    where, nodes = target.namespace, None
    if not target.is_scaled_job:
        nodes = await list_if_allowed(client, NODES.path())
        others += nodes or ()
    if not target.is_node:
        scaled_jobs, where = await list_scaled_jobs(client, target.namespace)
        if target.namespace:  # the namespace may be what is wrong
            scaled_jobs = await list_if_allowed(client, SCALED_JOBS.path()) or scaled_jobs
        others += scaled_jobs
        by_name = {"fieldSelector": f"metadata.name={target.name}"}
        if kedas := await list_if_allowed(client, KEDA_SCALED_JOBS.path(where), by_name):
            return RunError(
                f"{title_of(kedas[0])} is KEDA's ScaledJob, and not taken over; under --keda shadow,"
                " see the controller's log, its dashboard or jobtide_scaledjob_activity"
            )
    what = "node" if target.is_node else "ScaledJob" if nodes is None else "ScaledJob or node"
    message = f"no {what} is named {target.name}{f' in namespace {where}' if where else ''}"
    near = _near(target.name, others)
    return RunError(f"{message}; did you mean {' or '.join(near)}?" if near else message)


def _near(name: str, others: list[Object]) -> list[str]:
    titles = defaultdict(list)
    for each in others:
        titles[each["metadata"]["name"]].append(title_of(each))
    close = [*get_close_matches(name, titles, cutoff=0.7), *(each for each in titles if name in each)]
    return [title for each in dict.fromkeys(close) for title in titles[each]][:_NAMED_MAX]
