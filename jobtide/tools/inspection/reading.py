"""Reading as much as the user may."""

from http import HTTPStatus

from jobtide.connectors.kubernetes.client import KubernetesClient, Query
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.keda import as_ours, is_handed_over
from jobtide.connectors.kubernetes.resources import KEDA_SCALED_JOBS, SCALED_JOBS, Object, Resource
from jobtide.errors import RunError


async def list_all(client: KubernetesClient, path: str, query: Query | None = None) -> list[Object]:
    return [item async for page in client.pages(path, query or {}) for item in page.get("items") or ()]


async def list_if_allowed(
    client: KubernetesClient, path: str, query: Query | None = None
) -> list[Object] | None:
    """None if it is forbidden. A kind that the cluster lacks has no objects."""
    try:
        return await list_all(client, path, query)
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            return None
        if error.status == HTTPStatus.NOT_FOUND:
            return []
        raise


async def get_if_there(
    client: KubernetesClient, resource: Resource, namespace: str, name: str
) -> Object | None:
    try:
        return await client.get(resource.path(namespace, name))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return None


async def list_scaled_jobs(
    client: KubernetesClient, namespace: str, query: Query | None = None
) -> tuple[list[Object], str]:
    """Ours, and KEDA's that are taken over, with the namespace that was read.

    That is the context's, for a user who asks for all and may not see them.
    """
    ours, namespace = await _list_ours(client, namespace, query)
    kedas = await list_if_allowed(client, KEDA_SCALED_JOBS.path(namespace), query) or ()
    return [*ours, *(as_ours(each) for each in kedas if is_handed_over(each))], namespace


async def _list_ours(
    client: KubernetesClient, namespace: str, query: Query | None
) -> tuple[list[Object], str]:
    try:
        return await list_all(client, SCALED_JOBS.path(namespace), query), namespace
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise RunError(
                "the cluster has no ScaledJob CRD; run jobtide crds | kubectl apply -f -"
            ) from None
        if error.status != HTTPStatus.FORBIDDEN or namespace:
            raise
    own = await list_if_allowed(client, SCALED_JOBS.path(client.namespace), query)
    if own is None:
        raise RunError(
            f"you may list ScaledJobs neither everywhere nor in {client.namespace}; pass -n NAMESPACE"
        )
    return own, client.namespace
