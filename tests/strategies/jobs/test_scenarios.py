"""Runs the stories in `scenarios/`.

A line is a step, and the `>` lines after it are all the decisions that the step must bring, with Jobs by
their numbers. `given` begins a new story, with YAML for the spec and for `worker`, `tap` and `queues`
(each queue's trigger metadata). A story that doesn't name `tap` must hold both with and without one.
"""

import re
from pathlib import Path

import pytest
import yaml

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.notation import format_ranges, parse_duration, parse_ranges
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.world import Scenario


def stories():
    for path in sorted(Path(__file__).with_name("scenarios").glob("*.txt")):
        lines = [
            (number, line)
            for number, line in enumerate(path.read_text().splitlines(), 1)
            if line[:1] not in "#"
        ]
        starts = [index for index, (_, line) in enumerate(lines) if line.startswith("given")]
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            number, line = lines[start]
            given = yaml.safe_load(line.removeprefix("given")) or {}
            for tap in [given["tap"]] if "tap" in given else [True, False]:
                name = f"{path.stem}:{number}-{'tapped' if tap else 'probed'}"
                yield pytest.param(
                    given | {"tap": tap}, [line for _, line in lines[start + 1 : end]], id=name
                )


def job_spec(image="worker", **fields):
    spec = scaled_job()["spec"]["jobTargetRef"] | fields
    spec["template"]["spec"]["containers"][0]["image"] = image
    return spec


def triggers(queues):
    default = scaled_job()["spec"]["triggers"][0]
    return [
        default | {"metadata": default["metadata"] | {"queueName": name, **keys}}
        for name, keys in queues.items()
    ]


def spec_of(fields):
    spec = dict(fields)
    if "queues" in spec:
        spec["triggers"] = triggers(spec.pop("queues"))
    if "job" in spec:
        spec["jobTargetRef"] = job_spec(**spec.pop("job"))
    return spec


class Story:
    """Each method is a step. Those that end without a `Scenario` step take no time."""

    def __init__(self, given):
        worker = WorkerModel(**given.pop("worker", {}))
        self.scenario = Scenario(worker=worker, **spec_of(given))
        self.world = self.scenario.world

    def run(self, line):
        step, _, text = line.partition(" ")
        if step in ("start", "succeed", "fail"):
            getattr(self.scenario, step)(*self.numbers(text))
        else:
            getattr(self, step)(text)

    def numbers(self, text):
        return [number for low, high in parse_ranges(text) for number in range(low, high + 1)]

    def publish(self, text):
        count, _, queue = text.partition(" to ")
        self.scenario.publish(int(count), queue)

    def take(self, text):
        jobs, _, queue = text.partition(" from ")
        self.scenario.take(*self.numbers(jobs), queue=queue)

    def swap(self, text):
        """A take and an arrival at one instant, so that no probe sees either."""
        for number in self.numbers(text):
            self.world.kubelet.take(self.scenario.worker(number), self.world.queue())
            self.world.publish()
        self.scenario.wait()

    def deliver(self, text):
        """A message goes straight to an idle consumer."""
        for number in self.numbers(text):
            self.world.publish()
            self.world.kubelet.take(self.scenario.worker(number), self.world.queue())
        self.scenario.wait()

    def nack(self, text):
        """The message is back in the queue before the pod is seen to end."""
        worker = self.scenario.worker(int(text))
        worker.queue.requeue(worker.messages)
        worker.messages = []
        self.scenario.wait()

    def steal(self, text):
        self.world.queue().take(int(text))
        self.scenario.wait()

    def evict(self, text):
        self.scenario.fail(*self.numbers(text), evicted=True)

    def pod(self, text):
        jobs, _, fields = text.partition(" ")
        for number in self.numbers(jobs):
            self.world.cluster.change_pod(self.scenario.job(number), **yaml.safe_load(fields))
        self.scenario.wait()

    def job(self, text):
        number, _, fields = text.partition(" ")
        self.world.cluster.change_job(self.scenario.job(int(number)), **yaml.safe_load(fields))
        self.scenario.wait()

    def resume(self, text):
        for job in map(self.scenario.job, self.numbers(text)):
            self.world.cluster.change_job(job, suspended=False)
            self.world.cluster.create_pod(job)
        self.scenario.wait()

    def delete(self, text):
        self.world.cluster.delete_job(self.scenario.job(int(text)))
        self.scenario.wait()

    def wait(self, text):
        self.scenario.wait(parse_duration(text))

    def edit(self, text):
        self.scenario.edit(**spec_of(yaml.safe_load(text)))

    def restart(self, text):
        self.scenario.restart(cleanly=text == "cleanly")

    def kill(self, text):
        self.world.controller.kill()

    def stall(self, text):
        self.world.network.stalled = text

    def catchup(self, text):
        self.world.controller.resume_watch()
        self.scenario.wait()

    def lose(self, text):
        self.world.network.losses = float(text)

    def outage(self, text):
        self.world.queue().set_outage(self.problem(text))
        self.scenario.wait(1)

    def refuse(self, text):
        self.world.cluster.refusal = self.problem(text)

    def refusepods(self, text):
        self.world.cluster.pod_refusal = self.problem(text)

    def complain(self, text):
        self.world.cluster.complaint = self.problem(text)

    def problem(self, reason):
        return None if reason == "over" else Problem(reason, f"because of {reason}")

    def expect(self, text):
        cluster, status = self.world.cluster, self.scenario.status
        conditions = {
            each["type"]: f"{each['status']} {each['reason']}" for each in status.get("conditions", ())
        }
        existing = format_ranges(number_of(name) for name in cluster.jobs)
        facts = {**status, **conditions, "created": cluster.created, "jobs": existing}
        facts["killed"] = len(self.world.kubelet.killed_at_work)
        facts["deadline"] = next((job.deadline_s for job in cluster.jobs.values()), None)
        wanted = yaml.safe_load(text)
        facts["ledger"] = {key: facts["ledger"][key] for key in wanted.get("ledger", ())}
        assert {key: facts.get(key) for key in wanted} == wanted


def number_of(name):
    return int(re.search(r"\d+$", name)[0])


def render(decision):
    jobs = format_ranges(map(number_of, decision.data.get("jobs", ())))
    return " ".join(filter(None, (">", decision.type, jobs, decision.data["reason"])))


@pytest.mark.parametrize(("given", "lines"), list(stories()))
def test_story(given, lines):
    story, told, shown = Story(dict(given)), [], 0
    for line in ["wait 0", *(line for line in lines if not line.startswith(">"))]:
        story.run(line)
        told += [line, *map(render, story.scenario.decisions[shown:])]
        shown = len(story.scenario.decisions)
        assert told[1:] == lines[: len(told) - 1]
    assert told[1:] == lines


def test_a_step_moves_every_pod_of_a_job():
    scenario = Scenario(parallelismMode="fit", jobTargetRef=job_spec(parallelism=3))
    scenario.publish(3)
    scenario.wait(1)
    for step in (scenario.start, scenario.take, scenario.succeed):
        step(1)
    scenario.wait(3)
    assert (scenario.created, scenario.status["waiting"], scenario.status["complete"]) == (1, 0, 1)
