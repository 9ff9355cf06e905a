"""Whether a status can be believed. It is written only when it changes, so its age alone says nothing."""

from datetime import datetime

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.resources import LEASES, Object
from jobtide.tools.inspection.reading import list_if_allowed

_OURS = {"labelSelector": "app.kubernetes.io/name=jobtide"}
_SKEW_S = 15.0  # allowed between the leader's clock and the user's


async def read_leases(client: KubernetesClient, namespace: str, now: float) -> list[Object] | None:
    """None if the user may not see whether there are any."""
    leases = await list_if_allowed(client, LEASES.path(), _OURS)
    if leases is None:
        leases = await list_if_allowed(client, LEASES.path(namespace or client.namespace), _OURS) or None
    return leases and [_lease(each, now) for each in leases]


def _lease(manifest: Object, now: float) -> Object:
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    holder, renewed_at = spec.get("holderIdentity") or None, spec.get("renewTime")
    ends = datetime.fromisoformat(renewed_at).timestamp() if renewed_at else 0.0
    ends += spec.get("leaseDurationSeconds", 0) + _SKEW_S
    return {
        "lease": f"{metadata['namespace']}/{metadata['name']}",
        "state": "released" if not holder else "held" if now < ends else "expired",
        "holder": holder,
        "renewedAt": renewed_at,
    }


def lease_warnings(leases: list[Object] | None) -> list[str]:
    if not leases or any(each["state"] == "held" for each in leases):
        return []
    return ["no controller holds a Lease: unless one runs without --leader-elect, every status is stale"]


def staleness(manifest: Object) -> tuple[str, str] | None:
    """A code and a sentence."""
    observed = (manifest.get("status") or {}).get("observedGeneration")
    generation = manifest["metadata"].get("generation", 1)
    if not observed:
        return "NoStatus", "no controller has written its status: is jobtide running, and does it serve this?"
    if observed < generation:
        return "Stale", (
            f"the status is of generation {observed} and the spec of {generation}:"
            " no controller has acted on the last edit"
        )
    return None


def changed_at(manifest: Object) -> str | None:
    """When the status last changed, as the API server noted it."""
    managers = manifest["metadata"].get("managedFields") or ()
    return max(
        (each.get("time", "") for each in managers if each.get("subresource") == "status"), default=None
    )


def condition_of(manifest: Object, type: str) -> Object:
    conditions = (manifest.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] == type), {})
