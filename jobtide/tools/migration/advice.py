"""What changes for every migrated ScaledJob, and how to be rid of the old one."""

from jobtide.tools.validation.review import Subject

_CHANGES = """\
What changes for every ScaledJob:
  - New work and freed room start Jobs at once, and not at the next poll.
  - Jobs and pods are labelled jobtide.dev/scaledjob, not scaledjob.keda.sh/name. Metrics have other names.
  - Pods get Cluster Autoscaler's and Karpenter's do-not-evict marks, unless the template sets them.
  - KEDA's formula is kept. With scalingStrategy.strategy: exact, each message gets one Job; jobtide simulate
    compares them."""

_STEPS = """\
A plain delete of the old object deletes its running Jobs, and so does pruning. To keep them:
  1. Pause it, and keep Argo CD and Flux from pruning it (under GitOps, commit and sync these first):
{annotate}
  2. Once its Jobs have taken their messages, apply the new manifests. The new object counts only its own
     Jobs, so until the old ones end they come on top of maxReplicaCount.
  3. If KEDA's operator is gone, remove its finalizer first, or the delete never ends:
{patch}
  4. Delete it, leaving its Jobs. Finished ones are then yours to delete (label scaledjob.keda.sh/name):
{delete}"""

_COMMANDS = {
    "annotate": "--overwrite autoscaling.keda.sh/paused=true jobtide.dev/takeover-"
    " argocd.argoproj.io/sync-options=Prune=false kustomize.toolkit.fluxcd.io/prune=disabled",
    "patch": """--type=merge --patch='{"metadata":{"finalizers":null}}'""",
    "delete": "--cascade=orphan",
}


def advice(old: list[Subject]) -> str:
    """Their names are valid, and so safe in a shell."""
    targets = [f"{each.name} --namespace={each.namespace}" if each.namespace else each.name for each in old]
    commands = {
        verb: "\n".join(f"       kubectl {verb} scaledjobs.keda.sh {target} {flags}" for target in targets)
        for verb, flags in _COMMANDS.items()
    }
    return f"\n{_CHANGES}\n\n{_STEPS.format_map(commands)}"
