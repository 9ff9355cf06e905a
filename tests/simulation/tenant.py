"""One ScaledJob of a seed: how its queue is read, its spec, its workers and its pods."""

from dataclasses import replace

from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.pods import Behaviour
from tests.simulation.brokers import LagMonitor, Sampler, StaleSampler, Topic

CLAIM_TIMEOUT_S = 30
LIVE = ("tapped", "probed")
OTHERS = ("stale", "sampled", "published", "partitions", "dispatch")
PODS = {
    "plain": Behaviour(fails_after_s=1),
    "retries": Behaviour(fails_after_s=1),
    "elsewhere": Behaviour(),
    "init": Behaviour(init_s=8),
    "restarts": Behaviour(restarts=True),
    "sidecar": Behaviour(sidecar=True),
}
FLAWS = {
    "wrong_image": {"stuck": "ErrImagePull"},
    "missing_secret": {"stuck": "CreateContainerConfigError"},
    "provider_fails": {"stuck": "ProviderFailed"},
    "never_starts": {"stuck": "ContainerCreating"},
    "crashes": {"crash_s": 1.0},
}
_MONITORS = {"stale": StaleSampler, "sampled": Sampler, "published": Sampler, "partitions": LagMonitor}


def is_broken(job):
    return bool(job.behaviour.stuck or job.behaviour.crash_s)


class Tenant:
    def __init__(self, world, random, name, kind):
        self.name, self.kind, choice = name, kind, random.choice
        self.pods = choice(["plain", "plain", *PODS])
        self.fit = kind in LIVE and self.pods == "plain" and random.random() < 0.5
        is_exact = kind in ("tapped", "dispatch")
        self.spec = {
            "jobTargetRef": self._template("worker"),
            "parallelismMode": "fit" if self.fit else "fixed",
            "maxReplicaCount": choice([3 if is_exact else 10, 10, 100]),
            "claimTimeout": f"{CLAIM_TIMEOUT_S}s",
            "successfulJobsHistoryLimit": choice([0, 5]),
        }
        if kind in LIVE:
            self.spec |= {
                "minReplicaCount": choice([0, 0, 0, 2]),
                "minReplicaMode": choice(["floor", "buffer"]),
            }
            if self.pods in ("plain", "retries", "restarts"):
                self.spec |= choice([{}, {}, {"claimedWhen": "Ready"}])
        elif kind == "dispatch":
            retry = choice([{}, {"retry": {"attempts": 3, "delay": "2s"}}])
            self.spec["dispatch"] = retry | choice([{}, {"orderBy": "key"}])
            if self.pods in ("plain", "retries"):
                self.spec |= choice([{}, {"minReplicaCount": 2}, {"targetWait": "1s"}])
        elif _MONITORS[kind] is Sampler:
            self.spec["triggers"] = [{"type": "event", "metadata": {"queue": "work"}}]
        model = WorkerModel(
            pull_s=choice([0.2, 2, 10]),
            boot_s=choice([0, 1, 5]),
            work_s=choice([0.5, 5, 60]),
            jitter=choice([0, 0.3]),
            take=choice(["get", "consume"]),
            ack="early" if self.pods == "init" else choice(["early", "late"]),
            ready_on_claim="claimedWhen" in self.spec,
        )
        manifest = scaled_job(name, **self.spec)
        manifest["metadata"]["uid"] = name
        self.workload = workload = world.add(
            manifest,
            model,
            tap=kind in ("tapped", "published", "partitions"),
            count_lag_s=choice([0, 0.005]) if kind in LIVE else 0,
            queues={"work": Topic(world.agenda, random)} if kind == "partitions" else None,
        )
        self.jobs, self.kubelet, self.queue = workload.cluster, workload.kubelet, workload.queue()
        self.jobs.behaviour, workload.monitor = PODS[self.pods], _MONITORS.get(kind)
        self.dispatcher = workload.dispatcher

    def __str__(self):
        return f"{self.name}: {self.kind}, {self.pods} pods, {self.spec}\n{self.kubelet.model}"

    def release(self, image, flaw=None):
        self.jobs.behaviour = replace(PODS[self.pods], **FLAWS.get(flaw, {}))
        self.jobs.edit({"jobTargetRef": self._template(image)}, {})

    def _template(self, image):
        container = {"name": "worker", "image": image, "resources": {"requests": {"cpu": "1"}}}
        policy = "OnFailure" if self.pods == "restarts" else "Never"
        spec = {"template": {"spec": {"restartPolicy": policy, "containers": [container]}}}
        if self.fit:  # With no retries, one pod's failure would end the others of its Job.
            return spec | {"parallelism": 3, "backoffLimit": 99}
        spec["backoffLimit"] = 3 if self.pods in ("retries", "restarts") else 0
        return spec | ({"managedBy": "kueue.x-k8s.io/multikueue"} if self.pods == "elsewhere" else {})
