"""Putting the cluster to plan on together, from dumps or from the API server."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND, Kind
from jobtide.connectors.kubernetes.nodes.shapes import ShapeError, check
from jobtide.connectors.kubernetes.resources import Object
from jobtide.errors import InputError
from jobtide.pipeline.records.nodes.facts import Machine, Owner
from jobtide.pipeline.store.scale_down import Cluster
from jobtide.strategies.conditions import timestamp
from jobtide.tools.plan.documents import read_objects

# No Job is decided on here, so ScaledJobs don't matter.
KINDS = {kind.resource.kind: kind for kind in (POLICY_KIND, *CLUSTER_KINDS) if kind.table != "job_templates"}
_KUBELET_PODS_MAX = 110
_ANY_OWNER = Owner("")
_WRONG_TYPE = "a field has the wrong type; compare it with kubectl's output"


class Assembly:
    def __init__(self, now: float) -> None:
        self.cluster = Cluster()
        self.warnings: list[str] = []
        self._now = timestamp(now)
        self._kinds_seen: set[str] = set()

    def add_written(self, path: str, objects: Iterable[tuple[str, Object]]) -> None:
        """Checks each object, and fills in what the API server would have."""
        for kind_name, manifest in objects:
            kind, version = KINDS.get(kind_name), manifest.get("apiVersion")
            if kind is None or (version and str(version).rpartition("/")[0] not in ("", kind.resource.group)):
                continue
            try:
                check(kind_name, manifest)
                metadata = manifest["metadata"]
                metadata["namespace"] = (metadata.get("namespace") or "default") if kind.namespaced else ""
                if kind.table in ("pods", "nodes"):  # pods that were copied by hand may share a UID
                    metadata["uid"] = f"{metadata['namespace']}/{metadata['name']}"
                if not metadata.get("creationTimestamp"):
                    metadata["creationTimestamp"] = self._now
                self.add(kind, manifest)
            except (ValueError, TypeError, AttributeError, KeyError) as error:
                named = manifest.get("metadata")
                name = named.get("name") if isinstance(named, dict) else None
                cause = error if isinstance(error, ShapeError) else _WRONG_TYPE
                raise InputError(f"{path}: {kind_name} {name or 'with no name'}: {cause}") from None
            if kind is POLICY_KIND and (problem := self.cluster.policies[metadata["name"]].problem):
                raise InputError(f"{path}: {kind_name} {metadata['name']}: {problem.message}")

    def add(self, kind: Kind, manifest: Object) -> None:
        cluster, record = self.cluster, kind.decode(manifest)
        self._kinds_seen.add(kind.resource.kind)
        if record is None:
            return
        if kind.table == "pods":
            pods = cluster.bound.setdefault(record.node, {}) if record.node else cluster.unbound
            pods[record.uid] = record
        else:
            holder = cluster if kind.table in ("nodes", "policies") else cluster.facts
            getattr(holder, kind.table)[kind.key(manifest)] = record

    def complete_dump(self) -> None:
        """Assume what a dump leaves out, where leaving it out can't be meant."""
        cluster = self.cluster
        assumed: dict[str, None] = {}
        for name, node in cluster.nodes.items():
            cluster.nodes[name] = replace(node, allocatable={"pods": _KUBELET_PODS_MAX} | node.allocatable)
        for pods in cluster.bound.values():
            for pod in pods.values():
                if pod.owner_kind not in self._kinds_seen and pod.owner_kind in KINDS:
                    cluster.facts.owners[f"{pod.owner_kind}/{pod.namespace}/{pod.owner_name}"] = _ANY_OWNER
                    assumed[pod.owner_kind] = None
        owners = [kind for kind in assumed if KINDS[kind].table == "owners"]
        if owners:
            self.warnings.append(
                f"the dump has no {' and no '.join(owners)}; assuming that those its pods name exist"
            )
        if "Machine" not in self._kinds_seen and KINDS["Machine"].matters(cluster.policies.values(), ()):
            self.warnings.append("the dump has no Machine; assuming that Cluster API can remove any node")
            for name, node in cluster.nodes.items():
                cluster.nodes[name], cluster.facts.machines[name] = replace(node, machine=name), Machine(name)
        if "Pod" not in self._kinds_seen:
            self.warnings.append("the dump has no Pod, so every node looks empty")


def load_cluster(dumps: Sequence[str], policy_file: str | None, now: float) -> tuple[Cluster, list[str]]:
    """With its warnings."""
    assembly, trial = Assembly(now), Assembly(now)
    if policy_file:
        trial.add_written(policy_file, read_objects(policy_file))
        if not trial.cluster.policies:
            raise InputError(f"{policy_file}: has no ScaleDownPolicy; add one")
    if dumps:
        for path in dumps:
            assembly.add_written(path, read_objects(path))
        if not assembly.cluster.nodes:
            raise InputError(
                f"{', '.join(dumps)}: no Node; dump the nodes too, or use --policy on the live cluster"
            )
        assembly.cluster.policies = trial.cluster.policies or assembly.cluster.policies
        assembly.complete_dump()
    else:
        from jobtide.tools.plan.live import read_live

        read_live(assembly, trial.cluster.policies.values())
    cluster = assembly.cluster
    cluster.policies = trial.cluster.policies or cluster.policies
    if not cluster.policies:
        fix = "add one, or give it in a second -f" if dumps else "apply one, or try one with --policy FILE"
        raise InputError(f"{', '.join(dumps) or 'the cluster'}: no ScaleDownPolicy; {fix}")
    warnings = [f"{name}: {each.warning.message}" for name, each in cluster.policies.items() if each.warning]
    return cluster, assembly.warnings + warnings
