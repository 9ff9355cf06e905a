"""Reading as much as the user may."""

from http import HTTPStatus

from jobtide.connectors.kubernetes.client import KubernetesClient, Query
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.resources import SCALED_JOBS, Object, Resource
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
    """With the namespace that was read: the context's, for a user who asks for all and may not see them."""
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
