"""Trying to fit one node's pods on the others."""

from collections.abc import Sequence
from dataclasses import replace

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.blockers import owner_of
from jobtide.strategies.nodes.bookings import Held
from jobtide.strategies.nodes.model import Model, Situation, Work
from jobtide.strategies.nodes.placement import Placer, explain_misfit
from jobtide.strategies.nodes.predicates import Predicate
from jobtide.strategies.nodes.topology import Host


class Evacuator:
    def __init__(self, situation: Situation, model: Model, placer: Placer, held: Held) -> None:
        self._situation, self._model, self._placer, self._held = situation, model, placer, held

    def evacuate(self, host: Host, policy: Policy, order: Sequence[Predicate]) -> Work[Problem | None]:
        """A success is kept, so others see the moved pods and may move them on. A failure is undone."""
        model = self._model
        was_closed, was_cordoned = host.closed, host.cordoned
        leaving = [pod for pod in host.pods.values() if not pod.resident]
        # What was moved here keeps the place that it was promised, whatever this policy thinks of it.
        moving = [pod for pod in leaving if pod.node != host.name or not policy.is_expendable(pod)]
        # In a full cluster this settles it for most nodes, with nothing to undo.
        for pod in moving[:1]:
            if pod.gone_by is None and (objections := self._placer.known_objections(pod)):
                return self._explain(pod, host, objections)
        for pod in leaving:
            model.remove(pod)
        model.close(host)
        yield 5 + 4 * len(leaving)
        placed: list[Pod] = []
        problem = yield from self._place_all(self._replacements(moving, host), host, order, placed)
        if problem:
            for pod in placed:
                model.remove(pod)
            model.set_state(host, closed=was_closed, cordoned=was_cordoned)
            for pod in leaving:
                model.add(pod, host)
            yield 2 * (len(placed) + len(leaving))
        return problem

    def _replacements(self, pods: list[Pod], host: Host) -> list[Pod]:
        """The hardest to place first."""
        replacements, sizes = [], {}
        for pod in pods:
            if pod.gone_by is not None:
                # Only a StatefulSet waits for a pod's end before it makes the next.
                if not pod.owner_kind.startswith("StatefulSet") or not self._situation.before(pod.gone_by):
                    continue
                pod = replace(pod, gone_by=None)
            owner = owner_of(self._situation, pod)
            replacements.append(replace(pod, pinned_to=owner.pinned_to) if owner and owner.pinned_to else pod)
            if (needs := pod.needs).key not in sizes:
                allocatable = host.node.allocatable
                size = sum(amount / (allocatable.get(name) or amount) for name, amount in needs.requests)
                choosy = needs.node_terms or needs.ports or needs.anti_affinity or needs.spread
                sizes[needs.key] = (not choosy, -size)
        return sorted(replacements, key=lambda pod: (pod.storage is None, sizes[pod.needs.key], pod.name))

    def _place_all(
        self, pods: list[Pod], source: Host, order: Sequence[Predicate], placed: list[Pod]
    ) -> Work[Problem | None]:
        tentative = {source.name: None}
        while pods:
            # The pod that one has affinity to, or that evens out its spread, may not have moved yet.
            put_off: list[tuple[Pod, list[Predicate]]] = []
            for pod in pods:
                found = self._placer.find(pod, order, tentative)
                yield self._placer.take_work()
                if isinstance(found, Host):
                    self._model.add(pod, found)
                    placed.append(pod)
                    tentative[found.name] = None
                elif pod.needs.affinity or pod.needs.spread:
                    put_off.append((pod, found))
                else:
                    return self._explain(pod, source, found)
            if len(put_off) == len(pods):
                return self._explain(put_off[0][0], source, put_off[0][1])
            pods = [pod for pod, _ in put_off]
        return None

    def _explain(self, pod: Pod, source: Host, objections: list[Predicate]) -> Problem:
        why = explain_misfit(pod, objections)
        if claim := self._held.claims.get(pod.uid):
            return Problem(claim.reason, f"{claim.message}, and {why}")
        if pod.node != source.name:
            return Problem("Destination", f"it would take pod {pod.title} from {pod.node}, and {why}")
        return Problem("NoPlace", f"pod {pod.title} has nowhere to go: {why}")
