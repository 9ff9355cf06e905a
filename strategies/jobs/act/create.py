"""Creating the planned Jobs, and seeing each create through.

A Job counts from the moment that it is decided on. It stops counting only when the API server definitely
refuses it or the watch shows its end; while in doubt, the same name is sent again.
"""

from jobtide.pipeline.commands import CreateJob
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Plan, Turn, wakes_on
from jobtide.pipeline.store.job import ENDING, JobState
from jobtide.pipeline.store.scaled_job import ScaledJobState, Sent
from jobtide.strategies.jobs.act.delete import settle_delete
from jobtide.strategies.jobs.allocate.limits import job_sizes, note_plan, note_refusal, plan_inputs
from jobtide.strategies.jobs.beside_keda import Shadow
from jobtide.strategies.jobs.count.fit import open_workers
from jobtide.strategies.jobs.naming import name_prefix
from jobtide.strategies.jobs.warm.pool import warm_size

UNSETTLED_MAX = 1000  # creates that wait in the connector, for one ScaledJob
_RETRY_S = 1.0
_UNSEEN_S = 30.0  # a Job can come and go while the watch is down, and would count for ever
_OVERTAKEN = ("Gone", "Paused", "NameTaken")  # refusals that say nothing about the next create


@wakes_on("reading", "job")
def create_jobs(turn: Turn) -> None:
    plan = turn.plan
    if plan is None or turn.store.stopping:
        return
    creation, count = turn.state.creation, 0
    if plan.count and len(creation.unsettled) <= UNSETTLED_MAX // 2:  # by halves, to keep decisions few
        start_jobs(turn, plan, count := min(plan.count, UNSETTLED_MAX - len(creation.unsettled)))
    creation.is_behind = count < plan.count
    note_plan(turn, plan)


def start_jobs(turn: Turn, plan: Plan, count: int) -> list[JobState]:
    state, record = turn.state, turn.record
    creation, prefix = state.creation, name_prefix(record)
    if record.keda == "shadow":
        prefix += "shadow-"  # never to be taken for a real Job
    names: list[str] = []
    while len(names) < count:
        creation.sequence += 1
        name = f"{prefix}{creation.sequence}"
        if name not in state.jobs:
            names.append(name)
            creation.unsettled[name] = creation.sequence
    inputs = plan_inputs(turn, plan)
    sizes = job_sizes(plan.pods, count, turn.rules.fit_pods_max) if state.ledger.by_pod else None
    if sizes:
        inputs["pods"] = sizes
    decision = turn.decide("jobs.create", plan.reason, _explain(turn, plan), jobs=names, inputs=inputs)
    for index, name in enumerate(names):
        job = JobState(name, turn.now, turn.rules.template, decision)
        turn.store.add_job(record.uid, record.namespace, job)
        if sizes:
            open_workers(state, job, sizes[index])
        elif turn.rules.strategy != "dispatch":
            state.ledger.set_room(name, state.ledger.capacity)
        _send(turn, job, retry=False)
    if record.keda == "shadow":
        state.parts[Shadow].by_jobtide += count
        state.parts[Shadow].unmatched |= dict.fromkeys(names)
    return [state.jobs[name] for name in names]


def _explain(turn: Turn, plan: Plan) -> str:
    state = turn.state
    if plan.reason == "TargetWait":
        return f"targetWait keeps {warm_size(state)} warm on top of the work"
    if plan.reason == "BelowMinimum":
        if turn.rules.buffer and turn.rules.strategy in ("exact", "dispatch"):
            return f"minReplicaCount keeps {turn.rules.jobs_min} idle on top of the work"
        return f"{state.unfinished} unfinished, and minReplicaCount is {turn.rules.jobs_min}"
    if plan.reason == "BelowLevel":
        return f"{state.unfinished} unfinished, and the triggers ask for {plan.inputs['level']}"
    if turn.rules.strategy != "exact":
        return f"{state.waiting} waiting, {state.unfinished} unfinished, by the {turn.rules.strategy} formula"
    return f"{state.waiting} waiting; {_account_for_jobs(state)}"


def _account_for_jobs(state: ScaledJobState) -> str:
    """Every unfinished Job, once. One that fails may be in any of these groups."""
    coming, busy = len(state.ledger.room), state.busy_workers
    failing = f"; {len(state.faulty)} of these failing" if state.faulty else ""
    if state.ledger.by_pod:
        return (
            f"{state.unfinished} unfinished, with {coming} pods on the way for them and {busy} busy{failing}"
        )
    ending = state.count(ENDING)
    stalled = state.unfinished - coming - busy - ending
    rest = (f", {ending} ending" if ending else "") + (f", {stalled} stalled" if stalled else "")
    return f"{coming} on the way for them, {busy} busy{rest}{failing}"


def _send(turn: Turn, job: JobState, *, retry: bool) -> None:
    command = CreateJob(turn.command_id(), turn.record.uid, turn.namespace, job.name, retry, len(job.workers))
    turn.send(command, Sent("create", job.name, job.decision))


@wakes_on("outcome")
def settle_commands(turn: Turn) -> None:
    """Creates and deletes, before anything is counted."""
    creation, outcome = turn.state.creation, turn.outcome
    if outcome and outcome[0].kind == "create":
        _settle(turn, *outcome)
    elif outcome and outcome[0].kind == "delete":
        settle_delete(turn, *outcome)
    if creation.resend_at is None or turn.store.stopping:
        return
    if not creation.resend:
        creation.resend_at = None
    elif turn.reached(creation.resend_at):
        for name in [name for name, time in creation.resend.items() if time <= turn.now]:
            del creation.resend[name]
            _send(turn, turn.state.jobs[name], retry=True)
        creation.resend_at = min(creation.resend.values(), default=None)
        if creation.resend_at is not None:
            if len(creation.resend) > UNSETTLED_MAX:  # too many to go through for each one's own time
                creation.resend_at = max(creation.resend_at, turn.now + _RETRY_S)
            turn.reached(creation.resend_at)


def _settle(turn: Turn, sent: Sent, outcome: CommandEnded) -> None:
    creation = turn.state.creation
    job = turn.state.jobs.get(sent.job)
    if outcome.result == "done":
        turn.state.settle_create(sent.job)
    if job is None:
        return  # it has come and gone
    if outcome.result != "refused":
        if outcome.result == "unknown":
            creation.refusal = Problem("CreateFailing", outcome.message)
        time = creation.resend[job.name] = turn.now + (_UNSEEN_S if outcome.result == "done" else _RETRY_S)
        creation.resend_at = min(creation.resend_at or time, time)
        return
    turn.store.remove_job(turn.record.uid, turn.record.namespace, job)
    if turn.record.keda == "shadow":
        turn.state.parts[Shadow].unmatched.pop(job.name, None)
    turn.tell_refusal(sent, outcome)
    if outcome.reason not in _OVERTAKEN:
        note_refusal(turn, Problem(outcome.reason, outcome.message))
