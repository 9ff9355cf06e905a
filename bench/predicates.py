"""What each predicate costs and rejects, and what their order saves."""

import gc
import math
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from random import Random

from bench.clusters import mixed
from bench.figures import Figure
from bench.stand import Stand
from jobtide.pipeline.records.nodes.facts import Cluster
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.planner import plan_now
from jobtide.strategies.nodes.predicates import STATIC_ORDER
from jobtide.strategies.nodes.topology import Host
from jobtide.tools.simulator.agenda import START
from tests.strategies.nodes.rig import assemble


def after_a_round(cluster: Cluster) -> Model:
    """The cluster as a round leaves it, since that is when searches are long."""
    model = Model(cluster)
    list(model.load())
    for name, verdict in plan_now(cluster, START).verdicts.items():
        for move in verdict.moves:
            model.remove(pod := model.hosts[name].pods[move.uid])
            model.add(pod, model.hosts[move.to])
        if verdict.removable:
            model.close(model.hosts[name])
    return model


def cost_per_rejection(
    model: Model, pods: list[Pod], hosts: list[Host]
) -> Generator[Figure, None, dict[str, float]]:
    """Each predicate alone, for the pods that it has something to say about."""
    ranks = {}
    for predicate in STATIC_ORDER:
        checks = [check for pod in pods if (check := predicate.prepare(model, pod))]
        started = time.process_time()
        passed = sum(sum(map(check, hosts)) for check in checks)
        spent_ns, made = (time.process_time() - started) * 1e9, len(checks) * len(hosts)
        rank = ranks[predicate.name] = spent_ns / (made - passed) if made > passed else math.inf
        if made > passed:
            note = f"a check takes {spent_ns / made / 1000:.1f} µs, and {1 - passed / made:.0%} reject"
            yield Figure(f"{predicate.name}, for each rejection", rank / 1000, "µs", note=note)
    return ranks


def time_checks(model: Model, pods: list[Pod], hosts: list[Host], order: list[str]) -> float:
    """Each pod against each node, up to the first failure, with no node struck off."""
    predicates = sorted(STATIC_ORDER, key=lambda each: order.index(each.name))
    started = time.process_time()
    for pod in pods:
        passing = hosts
        for predicate in predicates:
            if check := predicate.prepare(model, pod):
                passing = list(filter(check, passing))
    return time.process_time() - started


def time_round(cluster: Cluster, order: list[str]) -> tuple[float, list[str]]:
    orders = tuple((name, place) for place, name in enumerate(order, 1))
    cluster.policies = {
        name: replace(each, predicate_orders=orders) for name, each in cluster.policies.items()
    }
    started = time.process_time()
    verdicts = plan_now(cluster, START).verdicts
    return time.process_time() - started, [name for name, verdict in verdicts.items() if verdict.removable]


def measure(stand: Stand) -> Iterator[Figure]:
    gc.disable()
    try:
        yield from _compare_orders(stand)
    finally:
        gc.enable()


def _compare_orders(stand: Stand) -> Iterator[Figure]:
    cluster = assemble(mixed(stand.size(1000, quick=20)))
    model = after_a_round(cluster)
    hosts = [host for host in model.hosts.values() if not host.closed]
    pods = Random(1).sample([pod for host in hosts for pod in host.pods.values()], stand.size(600, quick=50))
    ranks = yield from cost_per_rejection(model, pods, hosts)
    static = [each.name for each in STATIC_ORDER]
    orders = {"static": static, "worst": sorted(static, key=lambda name: -ranks[name])}
    checks_s, rounds_s, freed = dict.fromkeys(orders, math.inf), dict.fromkeys(orders, math.inf), {}
    for _ in range(3):
        for label, order in orders.items():
            checks_s[label] = min(checks_s[label], time_checks(model, pods, hosts, order))
            took_s, freed[label] = time_round(cluster, order)
            rounds_s[label] = min(rounds_s[label], took_s)
    assert freed["static"] == freed["worst"], "the order changed a verdict"
    for label, times_s in (("each pod against each node", checks_s), ("a whole round", rounds_s)):
        yield Figure(f"The worst order, {label}", times_s["worst"], "s", times_s["static"], "static order")
