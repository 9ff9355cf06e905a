"""Putting the cluster to plan on together, from dumps or from the API server."""

import json
import mmap
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND, Kind
from jobtide.connectors.kubernetes.nodes.shapes import ShapeError, check
from jobtide.connectors.kubernetes.resources import Object
from jobtide.errors import InputError
from jobtide.pipeline.records.nodes.facts import Cluster, Machine, Owner
from jobtide.strategies.conditions import timestamp

# No Job is decided on here, so ScaledJobs don't matter.
KINDS = {kind.resource.kind: kind for kind in (POLICY_KIND, *CLUSTER_KINDS) if kind.table != "job_templates"}
_KUBELET_PODS_MAX = 110
_ANY_OWNER = Owner("")
_WRONG_TYPE = "a field has the wrong type; compare it with kubectl's output"
_FIX = "save it with kubectl get -o json or -o yaml"
# What parsing takes: orjson's buffer and the texts, then Python's objects.
_BYTES_PER_BYTE, _BYTES_PER_CONTAINER, _BYTES_PER_ITEM, _BYTES_SPARE = 14, 256, 128, 2**22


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
        owners: dict[str, None] = {}  # the kinds that are assumed
        for name, node in cluster.nodes.items():
            cluster.nodes[name] = replace(node, allocatable={"pods": _KUBELET_PODS_MAX} | node.allocatable)
        unseen = {name for name, kind in KINDS.items() if kind.table == "owners"} - self._kinds_seen
        for pod in chain.from_iterable(map(dict.values, cluster.bound.values())):
            if pod.owner_kind in unseen:
                cluster.facts.owners[f"{pod.owner_kind}/{pod.namespace}/{pod.owner_name}"] = _ANY_OWNER
                owners[pod.owner_kind] = None
        if owners:
            kinds = " and no ".join(owners)
            self.warnings.append(f"the dump has no {kinds}; assuming that those its pods name exist")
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
        trial.add_written(policy_file, _read_objects(policy_file))
        if not trial.cluster.policies:
            raise InputError(f"{policy_file}: has no ScaleDownPolicy; add one")
    if dumps:
        for path in dumps:
            assembly.add_written(path, _read_objects(path))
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


def _read_objects(path: str) -> list[tuple[str, Object]]:
    """Of a JSON or YAML file, each with its kind. Lists are opened, and empty documents passed over."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: isn't UTF-8 or UTF-16 text; {_FIX}") from None
    try:
        _check_memory(data)
        documents = _json_documents(text)
    except orjson.JSONDecodeError:
        from jobtide.tools.manifests.documents import load_dump

        documents = load_dump(path, text.encode())
    try:
        return list(_flatten(path, documents, ""))
    except RecursionError:
        raise InputError(f"{path}: its lists are nested without end; {_FIX}") from None


def _check_memory(data: bytes) -> None:
    """orjson crashes when memory runs out, so ask for as much as it may need, and give that back unused."""
    containers = data.count(b"{") + data.count(b"[")
    need = (
        _BYTES_PER_BYTE * len(data) + _BYTES_PER_CONTAINER * containers + _BYTES_PER_ITEM * data.count(b",")
    )
    try:
        mmap.mmap(-1, need + _BYTES_SPARE, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise MemoryError from None


def _json_documents(text: str) -> list[Any]:
    """One, or several in a row, as `>>` leaves them."""
    documents: list[Any] = []
    while True:
        try:
            return [*documents, orjson.loads(text)]
        except orjson.JSONDecodeError as error:
            documents.append(orjson.loads(text[: error.pos]))
            text = text[error.pos :]


def _flatten(path: str, items: list[Any], default_kind: str) -> Iterator[tuple[str, Object]]:
    for number, item in enumerate(items, 1):
        if isinstance(item, list):
            yield from _flatten(path, item, default_kind)
        elif item is not None:
            kind = (item.get("kind") or default_kind) if isinstance(item, dict) else None
            if isinstance(item, dict) and "items" in item and isinstance(item["items"], list | None):
                # The items of a PodList that came straight from the API server have no kind.
                yield from _flatten(path, item["items"] or [], str(kind or "").removesuffix("List"))
            elif kind and isinstance(kind, str):
                yield kind, item
            else:
                raise InputError(f"{path}: item {number} is not a Kubernetes object with a kind; {_FIX}")
