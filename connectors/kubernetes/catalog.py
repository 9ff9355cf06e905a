"""The valid ScaledJobs in full, for the connectors that need more than the core's records."""

from collections.abc import Callable

from jobtide.connectors.kubernetes.manifests import JobManifest
from jobtide.pipeline.specs.reading import Blueprint


class Catalog:
    """Blueprints by UID, paused ones included. `on_change` gets None for a deleted or invalid one."""

    def __init__(self, on_change: Callable[[str, Blueprint | None], None]) -> None:
        self._on_change = on_change
        self._blueprints: dict[str, Blueprint] = {}
        self._manifests: dict[str, JobManifest] = {}
        self._without_status: set[str] = set()

    def get(self, uid: str) -> Blueprint | None:
        return self._blueprints.get(uid)

    def job_manifest(self, uid: str) -> JobManifest:
        if uid not in self._manifests:
            self._manifests[uid] = JobManifest(self._blueprints[uid])
        return self._manifests[uid]

    def take_first_status(self, uid: str) -> bool:
        """True once, if the ScaledJob had no status when it was read."""
        is_first = uid in self._without_status
        self._without_status.discard(uid)
        return is_first

    def put(self, uid: str, blueprint: Blueprint | None) -> None:
        self._without_status.discard(uid)
        if blueprint and not blueprint.record.saved.conditions:
            self._without_status.add(uid)
        self.refresh(uid, blueprint)
        self._on_change(uid, blueprint)

    def refresh(self, uid: str, blueprint: Blueprint | None) -> None:
        """Like `put`, for a change that only the next Job needs to know of."""
        self._manifests.pop(uid, None)
        if blueprint is None:
            self._blueprints.pop(uid, None)
        else:
            self._blueprints[uid] = blueprint
