"""Large clusters to plan on."""

from collections.abc import Iterator
from random import Random

from jobtide.connectors.kubernetes.resources import Object
from jobtide.tools.simulator.objects import named, node, pod, policy
from tests.strategies.nodes.rig import pod_rule, spread

PODS_A_NODE = 40
_REPLICAS = 100
_ZONE = "topology.kubernetes.io/zone"


def evenly_filled(nodes: int, *, anti_affinity: bool = False, replicas: int = _REPLICAS) -> Iterator[Object]:
    """Each node is 40% full with 40 pods. Neighbours have the same apps: the hard case for packing."""
    yield policy()
    for number in range(nodes):
        name = f"node-{number:05}"
        yield node(name, "10")
        for slot in range(PODS_A_NODE):
            app = f"app-{number // replicas}-{slot}"
            if number % replicas == 0:
                yield named("ReplicaSet", app, "default")
            rules = {"affinity": pod_rule("podAntiAffinity", app)} if anti_affinity and slot % 10 == 0 else {}
            yield pod(f"{app}-{number}", name, "100m", owner=f"ReplicaSet/{app}", **rules)


def mixed(nodes: int, seed: int = 1) -> Iterator[Object]:
    """Three zones and three pools, from a third to nearly full, with every predicate in use."""
    random = Random(seed)
    yield policy(utilizationThreshold=0.7)
    for number in range(nodes):
        name, zone, pool = (
            f"node-{number:05}",
            "abc"[number % 3],
            random.choice(["main", "main", "spot", "db"]),
        )
        taints = [{"key": pool, "effect": "NoSchedule"}] if pool != "main" else []
        labels = {"pool": pool, _ZONE: zone}
        yield node(name, "16", labels=labels, taints=taints, unschedulable=random.random() < 0.03)
        yield named("CSINode", name, spec={"drivers": [{"name": "disk", "allocatable": {"count": 8}}]})
        for slot in range(random.randint(6, 20)):
            group = random.randrange(20)
            app, rules = f"{pool}-{group}", {"tolerations": [{"key": pool, "operator": "Exists"}]}
            if group % 2 or pool == "db":
                rules["nodeSelector"] = {"pool": pool}
            if group == 0:
                rules["affinity"] = pod_rule("podAntiAffinity", app)
            elif group < 4:
                rules["topologySpreadConstraints"] = spread(app, _ZONE, maxSkew=3, nodeTaintsPolicy="Honor")
            made = pod(
                f"{name}-{slot}", name, f"{250 * (1 + group % 5)}m", owner=f"ReplicaSet/{app}", **rules
            )
            if group == 4:
                made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8000 + slot % 4}]
            elif group > 14 or (pool == "db" and group > 8):
                made["spec"]["volumes"] = [
                    {"name": "data", "persistentVolumeClaim": {"claimName": f"{name}-{slot}"}}
                ]
                yield from _bound_volume(f"{name}-{slot}", zone, by_label=group % 2 == 0)
            yield made


def _bound_volume(name: str, zone: str, *, by_label: bool) -> Iterator[Object]:
    term = {"matchExpressions": [{"key": _ZONE, "operator": "In", "values": [zone]}]}
    spec = {"csi": {"driver": "disk", "volumeHandle": name}}
    spec |= {} if by_label else {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    yield named("PersistentVolume", name, metadata={"labels": {_ZONE: zone} if by_label else {}}, spec=spec)
    yield named("PersistentVolumeClaim", name, "default", spec={"volumeName": name})
