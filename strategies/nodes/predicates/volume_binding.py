"""The node can reach the pod's volumes, and new ones can be made for it."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import Requirement, any_selects
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate, nowhere


def _prepare(model: Model, pod: Pod) -> Check | None:
    if pod.storage is None:
        return None
    volumes = model.volumes
    places = [volume.node_terms for volume in volumes.bound(pod.storage)]
    for key in pod.storage.claims:
        claim = volumes.facts.claims.get(key)
        if claim is None or not claim.usable or (claim.volume and claim.volume not in volumes.facts.volumes):
            return nowhere
        if not claim.volume:
            storage_class = volumes.storage_class(claim.storage_class)
            if storage_class is None or not storage_class.waits_for_pod:
                return nowhere
            if claim.selected_node:
                places.append(((Requirement("", "NameIn", (claim.selected_node,)),),))
    for _, storage_class in volumes.unprovisioned(pod):
        if storage_class is None:
            return nowhere
        places.append(storage_class.node_terms)
    limits = [terms for terms in places if terms is not None]
    if not limits:
        return None
    return lambda host: all(any_selects(terms, host.labels, host.name) for terms in limits)


def _advise(pod: Pod) -> str:
    claims = ", ".join(pod.storage.claims) if pod.storage else ""
    return claims and f"it uses the claim {claims}"


VOLUME_BINDING = Predicate("VolumeBinding", _prepare, advise=_advise)
