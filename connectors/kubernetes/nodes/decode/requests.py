"""What a pod requests in all, as the scheduler adds it up."""

from collections import Counter

from jobtide.connectors.kubernetes.nodes.decode.values import NOTHING, in_units, thousandths
from jobtide.connectors.kubernetes.resources import Object


def is_sidecar(init_container: Object) -> bool:
    return init_container.get("restartPolicy") == "Always"


def pod_requests(
    spec: Object, granted: dict[str, list[Object]], infeasible: bool
) -> tuple[tuple[str, int], ...]:
    """`granted` is what the kubelet has given each container, which differs from the spec during a resize."""

    def of(container: Object) -> Counter[str]:
        given = granted.get(container.get("name") or "", [])
        amounts = Counter[str]() if given and infeasible else _requested(container.get("resources"))
        for each in given:
            amounts |= _amounts(each)
        return amounts

    sidecars, peak = Counter[str](), Counter[str]()
    for container in spec.get("initContainers") or ():
        if is_sidecar(container):
            sidecars += of(container)
        else:
            peak |= sidecars + of(container)
    total = sum((of(container) for container in spec.get("containers") or ()), sidecars) | peak
    whole_pod = spec.get("resources") or NOTHING
    for resource, amount in _requested(whole_pod).items():
        # A pod's limit stands in for its request only where no container has one.
        if resource in (whole_pod.get("requests") or ()) or resource not in total:
            total[resource] = amount
    total += _amounts(spec.get("overhead"))
    return (
        *((resource, in_units(resource, amount)) for resource, amount in sorted(total.items())),
        ("pods", 1),
    )


def _requested(resources: Object | None) -> Counter[str]:
    """A limit with no request is the request. Pods get that from the API server; templates don't."""
    resources = resources or NOTHING
    return _amounts((resources.get("limits") or NOTHING) | (resources.get("requests") or NOTHING))


def _amounts(quantities: Object | None) -> Counter[str]:
    return Counter({resource: thousandths(each or 0) for resource, each in (quantities or NOTHING).items()})
