"""Where the cluster to plan on comes from."""

from collections.abc import Sequence

from jobtide.errors import InputError
from jobtide.pipeline.store.cluster import Cluster
from jobtide.tools.plan.assembly import Assembly
from jobtide.tools.plan.documents import read_objects


def load_cluster(dumps: Sequence[str], policy_file: str | None, now: float) -> tuple[Cluster, list[str]]:
    """With its warnings."""
    assembly, trial = Assembly(now), Assembly(now)
    if policy_file:
        _read(trial, policy_file)
        if not trial.cluster.policies:
            raise InputError(f"{policy_file}: has no ScaleDownPolicy; add one")
    if dumps:
        for path in dumps:
            _read(assembly, path)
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


def _read(assembly: Assembly, path: str) -> None:
    for kind, manifest in read_objects(path):
        assembly.add_written(path, kind, manifest)
