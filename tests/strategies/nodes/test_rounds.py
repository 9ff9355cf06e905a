"""The limit on unneeded nodes, the order of predicates, and how rounds are paced."""

from dataclasses import replace
from random import Random

import pytest

from bench.clusters import evenly_filled, mixed
from jobtide.pipeline.specs.scale_down_policy import PLUGINS, read_policy
from jobtide.strategies.nodes.model import Situation
from jobtide.strategies.nodes.planner import Planner, plan_now
from jobtide.strategies.nodes.predicates import STATIC_ORDER, order_for
from jobtide.strategies.nodes.stages import SLICE_WORK, unneeded_limit
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import node, pod, policy
from tests.strategies.nodes.rig import Rig, assemble

HUNDRED = [node(f"n{index}") for index in range(100)]


@pytest.mark.parametrize(
    ("previously", "unneeded_s", "batch_s", "expected"),
    [
        (0, 60, 10, 20),
        (3, 60, 10, 23),
        (70, 60, 10, 70),
        (77, 60, 10, 70),
        (0, 0, 10, 20),
        (13, 60, 1, 33),
        (13, 60, 30, 30),
    ],
)
def test_the_limit_on_unneeded_nodes(previously, unneeded_s, batch_s, expected):
    cluster = assemble([*HUNDRED, policy(unneededTime=f"{unneeded_s}s", settleTime=f"{batch_s}s")])
    planner = Planner(
        Situation(cluster, START, limits={"pool": unneeded_limit(cluster.policies["pool"], previously)})
    )
    list(planner.run())
    assert len(planner.findings.unneeded) == expected


def test_a_round_that_reaches_the_limit_asks_for_another_a_second_later():
    rig = Rig(*HUNDRED, settleTime="10s").run(0.5)
    state = rig.world.controller.engine.store.scale_down
    counts = []
    for _ in range(6):
        counts.append(len(state.unneeded_since))
        rig.run(1)
    assert (counts, state.rounds) == ([20, 40, 60, 70, 70, 70], 4)


def test_rounds_come_at_most_once_a_second_and_only_for_a_change():
    rig = Rig(node("n0"), pod("web", "n0", "3")).run(600)
    state = rig.world.controller.engine.store.scale_down
    assert state.rounds == 1
    for index in range(100):
        rig.run(0.1).cluster.add(pod(f"p{index}", "n0", "1m"))
    rig.run(600)
    assert state.rounds - 1 in (10, 11)


def test_a_job_is_created_in_the_middle_of_a_round():
    rig = Rig(*(each for each in evenly_filled(30) if each["kind"] != "ScaleDownPolicy")).run(0.01)
    state = rig.world.controller.engine.store.scale_down
    rig.world.publish()
    rig.run_until(lambda: rig.world.cluster.created, step_s=0.001)
    assert (state.planning, state.rounds) == (True, 1)


def work_of(cluster):
    planner = Planner(Situation(cluster, START))
    steps = list(planner.run())
    return steps, sum(each.removable for each in planner.findings.verdicts.values())


@pytest.mark.parametrize("anti_affinity", [False, True])
def test_ten_times_the_cluster_is_ten_times_the_work_in_small_steps(anti_affinity):
    sizes = [assemble(evenly_filled(nodes, anti_affinity=anti_affinity, replicas=10)) for nodes in (30, 300)]
    (small, _), (large, freed) = map(work_of, sizes)
    assert freed >= (177 if anti_affinity else 180)
    assert sum(large) <= 11 * sum(small)
    assert max(large) <= 4 * SLICE_WORK


def test_any_order_of_predicates_gives_the_same_verdicts():
    cluster, random = assemble(mixed(60)), Random(1)

    def outcome(orders):
        cluster.policies["pool"] = replace(cluster.policies["pool"], predicate_orders=orders)
        return {
            name: (each.load, each.reason, each.moves)
            for name, each in plan_now(cluster, START).verdicts.items()
        }

    static = outcome(())
    assert {"Underused", "NoPlace"} <= {reason for _, reason, _ in static.values()}
    for _ in range(12):
        assert outcome(tuple((name, random.randint(1, 12)) for name in PLUGINS)) == static


def test_a_policys_order_comes_first_and_the_rest_keep_the_static_one():
    entries = {
        "MatchInterPodAffinity": 90,
        "InterPodAffinity": 2,
        "VolumeZone": 7,
        "GeneralPredicates": 7,
        "NoDiskConflict": 0,
    }
    read = read_policy(policy(predicates=[{"name": name, "order": order} for name, order in entries.items()]))
    first = ["InterPodAffinity", "NodeName", "NodeResourcesFit", "NodePorts", "NodeAffinity", "VolumeZone"]
    static = [each.name for each in STATIC_ORDER]
    assert [each.name for each in order_for(read)] == first + [name for name in static if name not in first]
    assert sorted(static) == sorted(PLUGINS)
