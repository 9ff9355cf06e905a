"""Scale-down on the simulated cluster, and the objects that only tests need."""

from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.connectors.kubernetes.nodes.decode.pods import REQUIRED
from jobtide.strategies.conditions import timestamp
from jobtide.strategies.nodes.planner import plan_now
from jobtide.tools.plan.assembly import Assembly
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import HOSTNAME, named, node, policy
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.world import World

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
WEBHOOK = {"url": "http://127.0.0.1:1/", "secretRef": {"name": "hook"}}
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"


def budget(app, allowed, name=None):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed}
    return named("PodDisruptionBudget", name or f"{app}-budget", "default", spec=spec, status=status)


def booking(count, resources, *, at=START, name="train", namespace="default"):
    """A PodTemplate, and a ProvisioningRequest for it that is Provisioned."""
    template = {"spec": {"containers": [{"name": "main", "image": "app", "resources": resources}]}}
    spec = {"podSets": [{"podTemplateRef": {"name": name}, "count": count}]}
    status = {"conditions": [{"type": "Provisioned", "status": "True", "lastTransitionTime": timestamp(at)}]}
    return (
        named("PodTemplate", name, namespace, template=template),
        named("ProvisioningRequest", name, namespace, spec=spec, status=status),
    )


def disk(name):
    """The `volumes` of a pod."""
    return [{"name": "data", "gcePersistentDisk": {"pdName": name, "readOnly": True}}]


def machine_group(replicas, size_min=0, kind="MachineSet", annotations=None, **body):
    minimum = {"cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": str(size_min)}
    metadata = {"annotations": minimum | (annotations or {})}
    return named(kind, "workers", "default", metadata=metadata, spec={"replicas": replicas}, **body)


def machine(name, kind="MachineSet", **metadata):
    """That of a node whose `providerID` is its name."""
    metadata |= {
        "uid": f"uid-{name}",
        "ownerReferences": [{"kind": kind, "name": "workers", "controller": True}],
    }
    return named("Machine", name, "default", metadata=metadata, spec={"providerID": name})


def fleet(*names, **group):
    """Nodes, their Machines, and the one group that has them all."""
    machines = [machine(name, group.get("kind", "MachineSet")) for name in names]
    return machine_group(len(names), **group), *machines, *(node(name, providerID=name) for name in names)


def pod_rule(kind, app, key=HOSTNAME, **term):
    return {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **term}]}}


def spread(app, key=HOSTNAME, **constraint):
    selector = {"matchLabels": {"app": app}}
    fixed = {"topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    return [{"maxSkew": 1, **fixed, **constraint}]


def assemble(manifests, now=START):
    assembly = Assembly(now)
    assembly.add_written(
        "test", ((each["kind"], each | {"metadata": dict(each["metadata"])}) for each in manifests)
    )
    assembly.complete_dump()
    return assembly.cluster


def verdicts(*manifests, **spec):
    """What `plan` says, under a policy with this spec unless the manifests have their own."""
    if not any(each["kind"] == "ScaleDownPolicy" for each in manifests):
        manifests = (*manifests, policy(**spec))
    return plan_now(assemble(manifests), START).verdicts


class Rig:
    def __init__(self, *manifests, seed=0, **spec):
        self.world = World(scaled_job(), WorkerModel(), autopilot=False, seed=seed)
        self.agenda, self.cluster = self.world.agenda, self.world.nodes
        self.cluster.add(*manifests, policy(**{"removal": "DeleteNode", "unneededTime": "1m"} | spec))
        self.world.use_nodes()

    def stall(self, kind, duration_s):
        """A watch, without a word."""
        watch = self.world.controller.node_watches[kind]
        watch.stall()
        self.agenda.after(duration_s, watch.resume)

    def run(self, duration_s):
        self.agenda.run_for(duration_s)
        return self

    def run_until(self, is_done, most_s=3600, step_s=0.002):
        """Returns the time since the start."""
        end = self.agenda.now + most_s
        while not is_done():
            assert self.agenda.now < end, f"not after {most_s} s: {self.story}"
            self.agenda.run_for(step_s)
        return self.agenda.elapsed_s

    def crash(self):
        self.world.controller.kill()

    def restart(self):
        self.crash()
        self.world.start_controller()

    @property
    def nodes(self):
        return self.cluster.objects["Node"]

    @property
    def cordoned(self):
        return [name for name, node in self.nodes.items() if node["spec"].get("unschedulable")]

    def phase(self, name):
        drain = decode_node(self.nodes[name]).marks.drain if name in self.nodes else None
        return drain.phase if drain else None

    def verdict(self, name):
        return self.world.controller.engine.store.scale_down.findings.verdicts[name]

    def status(self, name="pool"):
        return self.cluster.objects["ScaleDownPolicy"][name]["status"]

    @property
    def story(self):
        about_nodes = [each for each in self.world.decisions if "node" in each.data]
        return [f"{each.type} {each.subject} {each.data['reason']}" for each in about_nodes]
