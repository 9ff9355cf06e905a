"""One round: a verdict on every node. `jobtide run` does it in slices, and `jobtide plan` in one go."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jobtide.pipeline.records.nodes.facts import Cluster
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Findings, Move, Policy, Pool, Verdict
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.blockers import Blockers, Budgets, owner_of
from jobtide.strategies.nodes.bookings import BOOKED, Held, hold_room
from jobtide.strategies.nodes.candidates import (
    Candidate,
    Leftovers,
    Removals,
    examine,
    likely_to_go,
    present_pods,
    rank,
)
from jobtide.strategies.nodes.model import Model, Situation, Work, wanting_room
from jobtide.strategies.nodes.placement import Placer
from jobtide.strategies.nodes.predicates import Predicate, order_for
from jobtide.strategies.nodes.topology import Host

_WAITING_SHARE = 5  # one in this many of a policy's nodes may wait for Jobs behind a cordon


def plan_now(cluster: Cluster, now: float) -> Findings:
    """With no timers and no limit on unneeded nodes."""
    drains = {name: node.marks.drain for name, node in cluster.nodes.items() if node.marks.drain}
    evicting = {name: None for name, drain in drains.items() if drain.phase == "evicting"}
    resting = dict(each for policy in cluster.policies.values() for each in policy.failures)
    planner = Planner(Situation(cluster, now, drains, evicting, resting))
    for _ in planner.run():
        pass
    return planner.findings


class Planner:
    def __init__(self, situation: Situation) -> None:
        self.findings = Findings(pools={name: Pool() for name in situation.cluster.policies})
        self._situation = situation
        self._model = Model(situation.cluster)
        self._held = Held()
        self._spare = {name: -policy.nodes_min for name, policy in situation.cluster.policies.items()}
        self._unneeded: Counter[str] = Counter()
        self._waiting: Counter[str] = Counter()

    def run(self) -> Work[Findings]:
        situation, model = self._situation, self._model
        yield from model.load()
        for name, host in model.hosts.items():
            if name in situation.drains or host.node.leaving:
                model.close(host)
            host.closed |= not host.node.ready
        if situation.cluster.policies:
            self._held = yield from hold_room(situation, model)
        budgets = Budgets(situation.cluster.facts.budgets, model.domain_counts.index)
        candidates = yield from self._find_candidates(Blockers(situation, budgets, model.volumes))
        chosen = yield from self._choose(candidates, budgets)
        leftovers = Leftovers(situation)
        for candidate in chosen:
            self.findings.verdicts[candidate.host.name] = self._approve(candidate, leftovers)
            yield 5 + 2 * len(candidate.occupants.to_evict)
        self.findings.unneeded = [each.host.name for each in chosen if each.drain is None]
        # Those that fit nowhere keep an empty hint, which says that they were reckoned with.
        self.findings.hints = dict.fromkeys(wanting_room(situation.cluster, situation.podless_jobs), "")
        for uid, claim in self._held.claims.items():
            node = self.findings.hints[uid] = model.where[uid].name
            if claim.reason == BOOKED:
                self.findings.booked[node] = None
            yield 1
        self.findings.review_at = situation.review_at
        return self.findings

    def _find_candidates(self, blockers: Blockers) -> Work[list[Candidate]]:
        candidates = []
        for name, host in self._model.hosts.items():
            policy, drain = self._policy_of(host), self._situation.drains.get(name)
            if drain and drain.is_over:
                self.findings.verdicts[name] = self._judge_released(host, drain.policy)
            elif isinstance(policy, Problem):
                self._keep(host, "", policy)
            else:
                self._spare[policy.name] += not host.node.is_leaving(self._situation.now)
                found = examine(self._situation, host, policy, self._held, blockers)
                if isinstance(found, Problem):
                    self._keep(host, policy.name, found)
                else:
                    candidates.append(found)
            yield 15 + 4 * len(host.pods)
        return sorted(candidates, key=lambda candidate: rank(self._situation, candidate))

    def _policy_of(self, host: Host) -> Policy | Problem:
        policies = [each for each in self._situation.cluster.policies.values() if each.selects(host.node)]
        names = " and ".join(sorted(policy.name for policy in policies))
        for policy in policies:
            pool = self.findings.pools[policy.name]
            pool.nodes += 1
            pool.added_at = max(pool.added_at, host.node.created_at)
            if len(policies) > 1 and not pool.overlap:
                pool.overlap = f"{names} each select node {host.name}, so it is left alone"
        if len(policies) > 1:
            return Problem("SeveralPolicies", f"the policies {names} each select it")
        if not policies:
            return Problem("NoPolicy", "no ScaleDownPolicy selects it")
        problem = policies[0].problem
        return Problem("InvalidPolicy", f"policy {names}: {problem.message}") if problem else policies[0]

    def _judge_released(self, host: Host, policy: str) -> Verdict:
        for pod in present_pods(self._situation, host, self._held):
            if not pod.resident:
                return Verdict(policy, "PodArrived", f"pod {pod.title} came after the drain")
        if claim := self._held.recalled.get(host.name):
            return Verdict(policy, "Uncollected", f"nobody has collected it, and {claim.message}")
        return Verdict(policy, "Released", "it is drained, and waits to be collected", "empty")

    def _choose(self, candidates: list[Candidate], budgets: Budgets) -> Work[list[Candidate]]:
        """Those that overdraw a budget come last."""
        situation, model = self._situation, self._model
        going = {host.name: host for host in likely_to_go(candidates, model.hosts, self._spare)}
        yield 5 * len(candidates)
        keepers = [host for name, host in model.hosts.items() if name not in going]
        placer = Placer(model, [*keepers, *reversed(going.values())], len(keepers))
        evacuator, removals = Evacuator(situation, model, placer, self._held), Removals(situation)
        orders = {name: order_for(policy) for name, policy in situation.cluster.policies.items()}
        safe: list[Candidate] = []
        risky: list[Candidate] = []
        for candidate in candidates:
            host, policy, occupants = candidate.host, candidate.policy, candidate.occupants
            problem = (
                (None if host.name in situation.evicting else budgets.objection(occupants.charges))
                or self._over_quota(candidate)
                or removals.objection(candidate)
                or (yield from evacuator.evacuate(host, policy, orders[policy.name]))
            )
            if problem:
                self._keep(host, policy.name, problem)
            else:
                (risky if budgets.spend(occupants.charges) else safe).append(candidate)
                self._spare[policy.name] -= 1
                self._unneeded[policy.name] += candidate.drain is None
                self._waiting[policy.name] += occupants.load == "jobs"
                removals.count(candidate)
            yield 5
        return safe + risky

    def _over_quota(self, candidate: Candidate) -> Problem | None:
        policy, jobs = candidate.policy, candidate.occupants.to_await
        waiting_max = max(self.findings.pools[policy.name].nodes // _WAITING_SHARE, 1)
        if jobs and self._waiting[policy.name] >= waiting_max:
            message = f"pod {jobs[0].title} is a Job's, and a fifth of the nodes wait for Jobs already"
            return Problem("RunningJob", message)
        if self._spare[policy.name] <= 0:
            return Problem("MinNodes", f"policy {policy.name} keeps at least {policy.nodes_min} nodes")
        limit = self._situation.limits.get(policy.name)
        if candidate.drain is None and limit is not None and self._unneeded[policy.name] >= limit:
            return Problem("NotExamined", f"{limit} nodes are unneeded already, which is enough for now")
        return None

    def _keep(self, host: Host, policy: str, problem: Problem) -> None:
        self.findings.verdicts[host.name] = Verdict(policy, problem.reason, problem.message)

    def _approve(self, candidate: Candidate, leftovers: Leftovers) -> Verdict:
        policy, occupants = candidate.policy.name, candidate.occupants
        if occupants.to_await:
            jobs = tuple(pod.title for pod in occupants.to_await)
            others = f" and {len(jobs) - 1} more" if len(jobs) > 1 else ""
            message = f"it goes when the Job of pod {jobs[0]}{others} has ended"
            return Verdict(policy, "WaitingForJob", message, "jobs", jobs=jobs)
        if occupants.load == "empty":
            awaits = leftovers.first_on(candidate.host.node)
            message = f"no pod has to move; it waits for {awaits}" if awaits else "no pod has to move"
            return Verdict(policy, "Empty", message, "empty", awaits=awaits)
        pods = {pod.uid: pod for _, pod in occupants.charges} | {pod.uid: pod for pod in occupants.to_evict}
        where = {uid: host.name for uid in pods if (host := self._model.where.get(uid))}
        moves = tuple(Move(pod.namespace, pod.name, uid, where.get(uid, "")) for uid, pod in pods.items())
        message = f"{candidate.share:.0%} {candidate.resource} requested; its pods fit elsewhere"
        return Verdict(policy, "Underused", message, "pods", moves)


class Evacuator:
    """Tries to fit one node's pods on the others."""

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
        advice = "".join(f"; {text}" for each in objections if (text := each.advise(pod)))
        names = ", ".join(sorted(each.name for each in objections))
        why = f"the other nodes fail {names}{advice}" if objections else "no other node is open"
        if claim := self._held.claims.get(pod.uid):
            return Problem(claim.reason, f"{claim.message}, and {why}")
        if pod.node != source.name:
            return Problem("Destination", f"it would take pod {pod.title} from {pod.node}, and {why}")
        return Problem("NoPlace", f"pod {pod.title} has nowhere to go: {why}")
