"""The API groups: ours, and KEDA's, whose ScaledJob has the same fields and other defaults."""

from typing import Any

GROUP = "jobtide.dev"
VERSION = "v1alpha1"
KEDA_GROUP = "keda.sh"


def is_kedas(manifest: dict[str, Any]) -> bool:
    return str(manifest.get("apiVersion")).startswith(f"{KEDA_GROUP}/")


def with_keda_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    """The spec of a jobtide.dev object that behaves as this one does under KEDA.

    What has the wrong type is left as it is, to be refused by name.
    """
    written = dict(spec)
    for section, strategy in (("scalingStrategy", "default"), ("rollout", "immediate")):
        given = spec.get(section) or {}
        if isinstance(given, dict):
            written[section] = given | {"strategy": given.get("strategy") or strategy}
    if spec.get("minReplicaCount"):
        written.setdefault("minReplicaMode", "buffer")
    return written
