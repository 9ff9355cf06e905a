"""The metrics of simulated runs, in which the right numbers are known."""

import asyncio
from dataclasses import replace

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from jobtide.pipeline.node_commands import EvictPods
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.store.store import Store
from jobtide.tools.simulator.objects import node, pod
from jobtide.views.metrics.gauges import PIECE_SIZE
from jobtide.views.metrics.registry import Exposition, Metrics
from tests.faulty.world import Scenario
from tests.strategies.nodes.rig import Rig
from tests.strategies.nodes.test_drain import ROOMY, refuse


def measured(world):
    metrics = Metrics(world.controller.engine.store, lambda: world.agenda.now)
    world.on_step = metrics
    return metrics


def values(metrics, name, *labels):
    samples = (each for family in metrics.registry.collect() for each in family.samples if each.name == name)
    return {"/".join(each.labels[label] for label in labels): each.value for each in samples}


async def test_jobs_and_the_time_to_create_them():
    scenario = Scenario(maxReplicaCount=3)
    metrics = measured(scenario.world)
    scenario.publish(5)
    scenario.take(1)
    assert values(metrics, "jobtide_jobs_by_phase", "phase") == {"unscheduled": 2, "running": 1}
    assert values(metrics, "jobtide_scaledjob_activity", "scaledjob", "reason") == {"worker/AtMaximum": 1}
    assert values(metrics, "jobtide_create_latency_seconds_count") == {"": 3}
    assert 0 < values(metrics, "jobtide_create_latency_seconds_sum")[""] < 3 * 0.125
    steps = len({each.time for each in scenario.decisions})
    assert values(metrics, "jobtide_decision_latency_seconds_count") == {"": steps}


async def test_errors_by_their_reason():
    scenario = Scenario()
    metrics = measured(scenario.world)
    scenario.world.cluster.refusal = Problem("QuotaExceeded", "no more Jobs")
    scenario.publish()
    scenario.world.queue().set_outage(Problem("BrokerUnreachable", "connection refused"))
    scenario.wait(3)
    errors = values(metrics, "jobtide_command_errors_total", "command", "result", "reason")
    assert errors == {"CreateJob/refused/QuotaExceeded": 1}
    assert values(metrics, "jobtide_create_latency_seconds_count") == {"": 0}
    for name in ("jobtide_trigger_errors_total", "jobtide_triggers_failing"):
        assert values(metrics, name, "type", "reason") == {"rabbitmq/BrokerUnreachable": 1}
    scenario.world.queue().set_outage(None)
    scenario.wait(3)
    assert values(metrics, "jobtide_triggers_failing") == {}


async def test_drains_count_when_they_have_ended():
    def counted(rig, metrics):
        rig.run(120)
        tallies = {"jobtide_drains_total": "outcome", "jobtide_evictions_total": "result"}
        return [{key: n for key, n in values(metrics, *each).items() if n} for each in tallies.items()]

    def rig_for(removal):
        rig = Rig(node("n0"), *ROOMY, pod("a", "n0", "500m"), pod("b", "n0", "500m"), removal=removal)
        return rig, measured(rig.world)

    assert counted(*rig_for("DeleteNode")) == [{"deleted": 1}, {"done": 2}]
    rig, metrics = rig_for("HandOff")
    rig.run(5)
    assert {key for key, n in values(metrics, "jobtide_nodes", "state").items() if n} == {
        "needed",
        "unneeded",
    }
    assert counted(rig, metrics) == [{"released": 1}, {"done": 2}]
    assert values(metrics, "jobtide_nodes", "policy", "state")["pool/released"] == 1
    assert values(metrics, "jobtide_policy_ready", "policy") == {"pool": 1}
    rig, metrics = rig_for("HandOff")
    refuse(rig, EvictPods, "DisruptionBudget")
    assert counted(rig, metrics) == [{"reopened": 1}, {"refused": 1}]


async def test_a_large_scrape_gives_way_and_survives_changes_to_the_store():
    store, count = Store(), 3 * PIECE_SIZE
    for number in range(count):
        store.state_of(str(number)).record = ScaledJobRecord("ns", f"worker-{number}", str(number))
    scrape = asyncio.create_task(Exposition(Metrics(store).registry).render())
    turns = 0
    while not scrape.done():
        turns += 1
        late = store.state_of(f"late-{turns}")
        late.record = replace(store.scaled_jobs["0"].record, namespace="late", name=f"worker-{turns}")
        store.scaled_jobs.pop(f"late-{turns - 1}", None)
        await asyncio.sleep(0)
    families = list(text_string_to_metric_families(scrape.result().decode()))
    assert len({each.name for each in families}) == len(families) < turns
    (jobs,) = (each for each in families if each.name == "jobtide_jobs")
    assert sum(each.labels["namespace"] == "ns" for each in jobs.samples) == 2 * count


async def test_a_scrape_shows_all_that_has_changed_since_the_last():
    def ours(text):
        return [line for line in text.splitlines() if b"jobtide_" in line]

    scenario = Scenario(maxReplicaCount=3)
    registry = measured(scenario.world).registry
    exposition, seen = Exposition(registry), []
    for step in (lambda: scenario.publish(5), lambda: scenario.take(1), lambda: scenario.succeed(1)):
        step()
        seen.append(ours(await exposition.render()))
        assert seen[-1] == ours(generate_latest(registry))
    assert seen[0] != seen[1] != seen[2]
