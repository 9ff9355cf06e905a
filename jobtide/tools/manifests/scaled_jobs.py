"""A ScaledJob from a file, for use without a cluster."""

import logging
from collections.abc import Iterable
from typing import Any

from jobtide.connectors.trigger_types import TRIGGER_TYPES, read_scaled_job
from jobtide.errors import InputError
from jobtide.pipeline.specs.groups import is_kedas, with_keda_defaults
from jobtide.tools.manifests.documents import load_objects

log = logging.getLogger(__name__)


def load_scaled_job(path: str, name: str | None = None) -> dict[str, Any]:
    """The file's one ScaledJob, or the one of this name. It is valid, once it is made `offline`."""
    found = {}
    for each in load_objects(path):
        match each:
            case {"kind": "ScaledJob", "metadata": {"name": str() | int() as own_name}, "spec": dict()}:
                namespace = each["metadata"].get("namespace")
                key = f"{namespace}/{own_name}" if namespace else str(own_name)
                found[key] = each | {"metadata": each["metadata"] | {"name": str(own_name)}}
            case {"kind": "ScaledJob"}:
                raise InputError(f"{path}: a ScaledJob needs metadata.name and spec")
    manifest = offline(found[choose(path, found, _last_namesake(path, found, name) or name)])
    if problem := read_scaled_job(manifest)[0].problem:
        raise InputError(f"{path}: {problem.message}")
    return manifest


def _last_namesake(path: str, keys: Iterable[str], name: str | None) -> str | None:
    """Where only the namespace is left to choose. A `Scenario` has no way to."""
    keys = [key for key in keys if name in (None, key.rpartition("/")[2])]
    if len(keys) < 2 or name in keys or len({key.rpartition("/")[2] for key in keys}) > 1:
        return None
    log.warning("%s: taking %s, the last of %d of that name", path, keys[-1], len(keys))
    return keys[-1]


def choose(source: str, candidates: Iterable[str], name: str | None) -> str:
    """The only ScaledJob, or the one that `name` picks out with or without its namespace."""
    names = list(candidates)
    matches = [name] if name in names else [each for each in names if name in (None, each.rpartition("/")[2])]
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise InputError(f"{source}: holds no ScaledJob")
    raise InputError(f"{source}: choose a ScaledJob with --scaled-job, from {', '.join(names[:20])}")


def offline(manifest: dict[str, Any]) -> dict[str, Any]:
    """With what the API server would add, KEDA's defaults for a KEDA object, and no need of credentials."""
    given = manifest.get("metadata", {})
    annotations = given.get("annotations")
    metadata = {
        "name": given.get("name", "worker"),
        "namespace": str(given.get("namespace") or "default"),
        "uid": "simulated",
        "generation": 1,
        "annotations": annotations if isinstance(annotations, dict) else {},
    }
    spec = {key: value for key, value in manifest["spec"].items() if value is not None}
    if is_kedas(manifest):
        spec = with_keda_defaults(spec)
    if isinstance(spec.get("triggers"), list):
        spec["triggers"] = [_without_authentication(each) for each in spec["triggers"]]
    return {"metadata": metadata, "spec": spec}


def _without_authentication(trigger: Any) -> Any:
    match trigger:
        case {"type": str(type), "metadata": dict(keys), "authenticationRef": _} if type in TRIGGER_TYPES:
            rest = {key: value for key, value in trigger.items() if key != "authenticationRef"}
            return rest | {"metadata": dict.fromkeys(TRIGGER_TYPES[type].REQUIRED, "simulated") | keys}
    return trigger
