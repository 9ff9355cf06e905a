"""The ScaledJobs: their history, and a row for each."""

from typing import Any

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord, TriggerRecord
from jobtide.pipeline.specs.groups import KEDA_GROUP
from jobtide.pipeline.store.job import Phase
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs.report.activity import activity_of
from jobtide.strategies.jobs.report.health import Health, verdict_of, warning_of
from jobtide.strategies.jobs.report.status import dispatch_status, warm_status
from jobtide.views.web.dashboard.history import UNKNOWN, History, Span
from jobtide.views.web.dashboard.listing import Query, Row, Rows, Tone, clipped, in_slices
from jobtide.views.words import commands_to_see, dispatch_lines, phases_text, warm_lines

_SLICE = 50
_QUEUES_MAX = 20
_GROUPS: dict[Tone, str] = {"bad": "failing", "warning": "held"}
_NO_WORK = ("QueueEmpty", "NoJobsWanted", "BelowActivation")
_UNDER_WAY = (
    "Creating",
    "JobsOnTheWay",
    "LevelMet",
    "AwaitingPoll",
    "Measuring",
    "AwaitingRetry",
    "AwaitingOrder",
)
_LIMITS = {"AtMaximum": "At maximum", "BackingOff": "Backing off"}
_LISTING = Problem("Listing", "jobtide is still listing the cluster")


def key_of(subject: str, *, keda: bool) -> str:
    """KEDA's object may have the same name as one of ours."""
    return f"{subject}@{KEDA_GROUP}" if keda else subject


class ScaledJobList:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_pod: set[str] = set()  # the keys of those under `parallelismMode: fit`
        self._overall = History()
        self._histories: dict[str, History] = {}  # by UID
        self._rows = Rows([], _GROUPS)
        self._totals: dict[str, Any] = {}

    async def sample(self, now: float) -> None:
        histories: dict[str, History] = {}
        sums = _Sums()
        async for states in in_slices(self._store.scaled_jobs.values(), _SLICE * 2):
            for state in states:
                if record := state.record:
                    history = histories[record.uid] = self._histories.get(record.uid) or History()
                    history.record(now, *sums.add(state))
        self._histories = histories
        self._overall.record(now, sums.waiting, sums.pending, sums.running)

    async def survey(self) -> None:
        rows, sums, shadowed, by_pod = [], _Sums(), 0, set()
        async for states in in_slices(self._store.scaled_jobs.values(), _SLICE):
            for state in states:
                if record := state.record:
                    rows.append(_row(state, record, sums.add(state), deciding=not self._store.unlisted))
                    shadowed += record.keda == "shadow"
                    if record.rules.fit_pods_max:
                        by_pod.add(rows[-1].key)
        self._rows, self.by_pod = Rows(sorted(rows, key=lambda row: row.key), _GROUPS), by_pod
        self._totals = {"shadowed": shadowed, "sums": _counts(sums)}

    def page(self, query: Query) -> dict[str, Any]:
        asked = query.scaled_jobs_filter, query.scaled_jobs_order, query.scaled_jobs_page
        rows, paging = self._rows.page(*asked, query.chosen, query.focused)
        shown = [self._shown(row, query.span, is_chosen=row.key == query.chosen) for row in rows]
        history = self._overall.points(query.span)
        return {**self._totals, **paging, "history": history, "rows": [each for each in shown if each]}

    def _shown(self, row: Row, span: Span, *, is_chosen: bool) -> dict[str, Any] | None:
        state, history = self._store.scaled_jobs.get(row.uid), self._histories.get(row.uid)
        if state is None or state.record is None:
            return None
        record, points = state.record, history.points(span) if history else None
        # The survey may be a second old, and a row must agree with its notes and details.
        row = _row(state, record, _Sums().add(state), deciding=not self._store.unlisted)
        return {
            **row.shown(),
            "notes": _notes(state, row),
            **_counts(row),
            "namespace": record.namespace,
            "name": record.name,
            "keda": record.keda,
            "max": None if record.problem else record.rules.jobs_max,
            "trend": points and {"steps": points["steps"], "waiting": points["waiting"]},
            "details": {"history": points, "trouble": _trouble(state, record, row), **_details(state, record)}
            if is_chosen
            else None,
        }


class _Sums:
    def __init__(self) -> None:
        self.waiting, self.pending, self.running = UNKNOWN, 0, 0

    def add(self, state: ScaledJobState) -> tuple[int, int, int]:
        waiting, pending = state.waiting, state.pending
        running = state.unfinished - pending
        if waiting is not None:
            self.waiting = max(self.waiting, 0) + waiting
        self.pending += pending
        self.running += running
        return UNKNOWN if waiting is None else waiting, pending, running


def _counts(of: _Sums | Row) -> dict[str, int | None]:
    return {
        "waiting": None if of.waiting == UNKNOWN else of.waiting,
        "pending": of.pending,
        "running": of.running,
    }


def _row(
    state: ScaledJobState, record: ScaledJobRecord, counts: tuple[int, int, int], *, deciding: bool
) -> Row:
    tone, label, why = _standing(state) if deciding or record.problem else ("quiet", "Starting", _LISTING)
    key = key_of(f"{record.namespace}/{record.name}", keda=bool(record.keda))
    queues = " ".join([each.queue for each in record.rules.triggers[:_QUEUES_MAX]])
    terms = f"{queues} {problem.reason}" if tone == "bad" and (problem := verdict_of(state)) else queues
    return Row(key, tone, label, why.reason, why.message, terms, record.uid, *counts)


def _standing(state: ScaledJobState) -> tuple[Tone, str, Problem]:
    activity, problem = activity_of(state), verdict_of(state)
    if activity.reason == "Paused":
        return "warning" if state.waiting else "quiet", "Paused", activity
    if problem:
        label = _LIMITS["BackingOff"] if activity.reason == "BackingOff" else "Failing"
        return "bad", label, activity if problem.message in activity.message else problem
    if (warning := warning_of(state)) and warning.reason == "WorkersPrefetch":
        return "warning", "Held", warning
    if activity.reason in ("Creating", "Measuring") and state.creation.held == "AtMaximum":
        return "warning", _LIMITS["AtMaximum"], activity  # or its row would jump each time a Job is replaced
    if activity.reason == "DepthUnknown":
        return "quiet", "Connecting", activity
    if activity.reason in _UNDER_WAY or (activity.reason in _NO_WORK and state.unfinished):
        return "good", "Active", activity
    if activity.reason in _NO_WORK:
        return "quiet", "Idle", activity
    tone: Tone = "bad" if activity.reason == "BackingOff" else "warning"
    return tone, _LIMITS.get(activity.reason, "Held"), activity


def _notes(state: ScaledJobState, row: Row) -> list[tuple[Tone, str]]:
    """What shouldn't wait until the row is opened: an empty queue says nothing of dead letters or waits."""
    notes: list[tuple[Tone, str]] = []
    if (warning := warning_of(state)) and row.tone != "bad" and clipped(warning.message) != row.message:
        notes.append(("warning", clipped(f"{warning.reason}: {warning.message}")))
    if dispatch := dispatch_status(state):
        notes.append(("quiet", dispatch_lines(dispatch)[0]))
    if warm := warm_status(state):
        wait_s = warm["waitSecondsP95"]
        when = f"within {wait_s:g} s" if wait_s else "at once"
        waits = "" if wait_s is None else f"; 95% of messages are taken {when}"
        notes.append(("quiet", f"targetWait wants {warm['size']:,} warm{waits}"))
        if warm["reason"]:
            notes.append(("warning", f"targetWait is at risk: {warm['message']}"))
    return notes


def _trouble(state: ScaledJobState, record: ScaledJobRecord, row: Row) -> dict[str, Any] | None:
    """Why it isn't Ready, without saying the row's sentence again, and how to see the Job that shows it."""
    if (problem := verdict_of(state)) is None:
        return None
    job = health.job if (health := state.parts.get(Health)) else ""
    words = problem.reason + ("" if problem.message in row.message else f": {clipped(problem.message)}")
    return {"words": words, "commands": commands_to_see(record.namespace, job)}


def _details(state: ScaledJobState, record: ScaledJobRecord) -> dict[str, Any]:
    rules = record.rules
    jobs = phases_text({phase.value: state.count(phase) for phase in Phase})
    failing = f"; {len(state.faulty)} of them failing" if state.faulty else ""
    facts = [("Jobs", f"{jobs or 'none'}{failing}")]
    if record.problem:
        return {"queues": [], "facts": facts}
    target = "" if rules.target_wait_s is None else f" and a targetWait of {rules.target_wait_s:g} s"
    facts.append(("Strategy", f"{rules.strategy}, with {rules.jobs_min} to {rules.jobs_max} Jobs{target}"))
    if dispatch := dispatch_status(state):
        facts += zip(("Messages", "Times"), dispatch_lines(dispatch), strict=False)
    if warm := warm_status(state):
        facts += zip(("Warm pool", "Wait and cost"), warm_lines(warm), strict=False)
    queues = [_queue(state, each) for each in rules.triggers[:_QUEUES_MAX]]
    return {"queues": queues, "facts": facts}


def _queue(state: ScaledJobState, record: TriggerRecord) -> dict[str, Any]:
    trigger = state.triggers[record.key]
    reading, problem = trigger.reading, trigger.problem or trigger.warning
    return {
        "type": record.type,
        "name": clipped(record.queue),
        "ready": reading.ready if reading and not reading.level else None,
        "problem": problem and clipped(problem.message),
    }
