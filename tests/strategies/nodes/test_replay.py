"""A recorded drain replays to the same decisions, from any part of its log."""

import asyncio
from importlib.metadata import version

import orjson

from bench.clusters import evenly_filled
from jobtide.controller.streams.recorder import Recorder
from jobtide.pipeline.codec.envelope import routing_key
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.codec.schemas import DECISION_DATA
from jobtide.tools.replay import replay
from jobtide.tools.simulator.objects import node, pod
from tests.strategies.nodes.rig import Rig, booking, budget


class Parts:
    name = "parts"

    def __init__(self):
        self.parts = []

    async def write(self, lines, *, starts_segment):
        if starts_segment:
            self.parts.append([])
        self.parts[-1] += lines


async def test_each_part_of_a_rotated_log_replays_alike(tmp_path):
    # Large enough for a round to take several slices, so that a part is often due in the middle of one.
    manifests = [
        each for each in evenly_filled(4, anti_affinity=True, replicas=2) if each["kind"] != "ScaleDownPolicy"
    ]
    rig, sink = Rig(), Parts()
    encoder = LogEncoder(rig.world.controller.engine.store, version("jobtide"), [])
    rig.run(1)
    recorder = rig.world.on_step = Recorder(sink, encoder, 1, rig.agenda.now)
    rig.world.network.delay_max_s, rig.world.network.losses = 0.2, 0.1
    rig.cluster.add(*manifests, node("idle"), budget("app-0-1", 1), *booking(1, {"limits": {"cpu": "1"}}))
    rig.run_until(lambda: "idle" in rig.cordoned, step_s=0.1)
    rig.cluster.add(pod("late", "idle", owner=""))
    for index in range(300):
        rig.run(0.5).cluster.patch("Pod", "late", {"metadata": {"labels": {"turn": str(index)}}})
    writing = asyncio.create_task(recorder.run())
    await recorder.flush()
    writing.cancel()

    decisions = []
    for number, lines in enumerate(sink.parts):
        part = tmp_path / f"part-{number}.jsonl"
        part.write_bytes(b"\n".join(lines) + b"\n")
        result = replay(part, stages=[])
        assert result.differences == []
        assert b'"planning":true' not in b"".join(lines)
        decisions += result.decisions
    assert len(sink.parts) > 3
    assert [(each.id, each.type, each.data) for each in decisions] == [
        (each.id, each.type, each.data) for each in rig.world.decisions
    ]
    assert {each.type for each in decisions} >= {"node.cordon", "node.drain", "node.reopen", "node.remove"}
    for each in decisions:
        DECISION_DATA[each.type].model_validate_json(orjson.dumps(each.data))
        assert routing_key(each.type, each.subject) == f"{each.type}.{each.data['node']}"
