from dataclasses import dataclass

from connectors.hosts import HostPattern


@dataclass(frozen=True, slots=True)
class RunOptions:
    namespaces: tuple[str, ...] = ()  # none means all
    http: tuple[str, int] | None = None
    dry_run: bool = False
    allowed_hosts: tuple[HostPattern, ...] = ()
