"""Why a node stays: a round planned here and now, and what the controller has written of its timers."""

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.connectors.kubernetes.resources import POLICIES, Object
from jobtide.errors import RunError
from jobtide.pipeline.records.nodes.node import Drain
from jobtide.pipeline.records.nodes.policy import Verdict
from jobtide.pipeline.specs.scale_down_policy import TIMETABLE_MAX, read_policy
from jobtide.strategies.conditions import timestamp
from jobtide.strategies.nodes.planner import plan_now
from jobtide.tools.inspection.answers import summarize_policy
from jobtide.tools.inspection.finding import list_if_allowed
from jobtide.tools.plan.assembly import Assembly
from jobtide.tools.plan.live import read_cluster
from jobtide.views.terminal.plan import verdict_fields


async def explain_node(client: KubernetesClient, manifest: Object, now: float) -> Object:
    node, warnings = decode_node(manifest), []
    policies = await list_if_allowed(client, POLICIES.path())
    if policies is None:
        raise RunError("to explain a node you need to list scaledownpolicies.jobtide.dev")
    own = [each for each in policies if read_policy(each).selects(node)]
    verdict: Verdict | None = Verdict("", "NoPolicy", "no ScaleDownPolicy selects it")
    if own or node.marks.drain:
        try:
            verdict = await _plan(client, node.name, now)
        except RunError as error:
            verdict = None
            warnings.append(f"the node can't be simulated: {error}")
    summaries = [summarize_policy(each) for each in own]
    warnings += [f"policy {each['name']}: {each['message']}" for each in summaries if each["message"]]
    timetable = [each for policy in own for each in (policy.get("status") or {}).get("timetable", ())]
    entry = next((each for each in timetable if each.get("node") == node.name), None)
    if any(each["stale"] for each in summaries):
        entry = None
    unlisted = _unlisted(summaries, len(timetable))
    reason, message = _headline(entry, verdict, node.marks.drain, unlisted)
    drain = node.marks.drain
    return {
        "kind": "Node",
        "name": node.name,
        "reason": reason,
        "message": message,
        "policies": [each["name"] for each in summaries],
        "cordoned": node.unschedulable,
        "drain": drain and {"phase": drain.phase, "since": timestamp(drain.since), "removal": drain.removal},
        "simulation": verdict and verdict_fields(verdict) | {"jobs": verdict.jobs},
        "warnings": warnings,
    }


async def _plan(client: KubernetesClient, name: str, now: float) -> Verdict:
    assembly = Assembly(now)
    await read_cluster(client, assembly)
    if name not in assembly.cluster.nodes:
        raise RunError("it has just gone")
    return plan_now(assembly.cluster, now).verdicts[name]


def _unlisted(policies: list[Object], listed: int) -> str:
    """Why the controller says nothing of a node that could go."""
    if any(each["stale"] or not each["ready"] for each in policies):
        return "no controller is acting on its policy"
    if listed >= TIMETABLE_MAX:
        return f"it isn't among the {TIMETABLE_MAX} nodes that the controller takes first"
    return "the controller's last round chose other nodes, or came before a change"


def _headline(
    entry: Object | None, verdict: Verdict | None, drain: Drain | None, unlisted: str
) -> tuple[str, str]:
    """The controller's word comes first, since it is the one that acts."""
    if entry:
        return entry.get("reason", ""), entry.get("message", "")
    if drain and drain.phase == "released" and (verdict is None or verdict.removable):
        drained = f"it was drained at {timestamp(drain.since)}"
        return "Released", f"{drained}, and waits for whatever owns the machine"
    if drain and drain.phase != "released":
        state = f"{drain.phase} since {timestamp(drain.since)}"
        return "Unattended", f"its drain has been {state}, and no controller reports on it"
    if verdict is None:
        return "Unknown", "the controller doesn't list it as unneeded, and it can't be simulated here"
    if verdict.load:
        return "NotChosen", f"it could go, but {unlisted}"
    return verdict.reason, verdict.message
