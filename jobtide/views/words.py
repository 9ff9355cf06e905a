"""Decisions and parts of a status in words, for the log, the terminal and the dashboard alike."""

from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any, NamedTuple

_FORMULAS = {  # demand is the messages that wait, divided by the trigger's value
    "default": "demand - unfinished",
    "custom": "demand - the deduction - a share of the unfinished",
    "accurate": "demand - pending",
    "eager": "the lesser of demand and max - unfinished - pending",
}
_EXACT = ("ready", "unusedCapacity", "capacity", "needed")
_IN_THE_SENTENCE = ("job", "attempts", "exit-code", "container-reason")  # of a dead letter
_SOURCES = {"Retry": "due for a retry", "NextInOrder": "next in line for a key"}
# The inputs of decisions that take no sum. Each sentence is given where all its names are there.
_FACTS = (
    "attempt {attempt} of {attempts}, and a delay of {delaySeconds} s before the next Job",
    "Kubernetes gives the reason {job-reason}",
    "published at {published-at}",
    "started at {started-at}",
    "failed at {failed-at}",
    "{finished} finished, against a history limit of {limit}",
    "workDeadline is {workDeadlineSeconds} s, so the Job may last {activeDeadlineSeconds} s in all",
    "the message has {bytes} bytes",
    "{ready} waiting and {unfinished} unfinished",
    "{unfinished} unfinished",
)


class Wording(NamedTuple):
    lead: str  # of its line in the log
    event: str = ""  # the reason of its Kubernetes Event
    last: str = "Decision"  # its heading in `explain`
    is_trouble: bool = False
    is_warning: bool = False


DECISIONS = {
    "jobs.create": Wording("Creating {jobs}", "JobsCreated", "Last create"),
    "jobs.delete": Wording("Deleting {jobs}", "JobsDeleted", "Last delete"),
    "jobs.held": Wording("Work waits", "JobsHeld", "Last hold", True),
    "jobs.deadline": Wording("Setting a deadline"),
    "message.rejected": Wording("Dead-lettering a message", "MessageRejected", "Last reject", True, True),
    "message.retry": Wording("Retrying a message", "MessageRetried", "Last retry", True),
    "message.dead-letter": Wording("Dead-lettered a message", "MessageDeadLettered", "Last dead", True, True),
    "message.duplicate": Wording("Skipping a duplicate", "MessageDuplicate", "Last skip"),
    "message.handover": Wording("Handing messages to {jobs}", last="Last handover"),
    "command.failed": Wording("Refused", "CommandFailed", "Last refusal", True, True),
    "node.cordon": Wording("Cordoning node {node}", "ScaleDownCordoned"),
    "node.drain": Wording("Draining node {node}", "ScaleDownEvicting"),
    "node.reopen": Wording("Reopening node {node}", "ScaleDownReopened", is_trouble=True),
    "node.remove": Wording("Giving back node {node}", "ScaleDownRemoving"),
}
CUSTOM = Wording("{type}")  # a stage's own
_PHASES = {"podless": "without a pod", "unscheduled": "waiting for a node"}  # the others are their own words

_OUTCOMES = {
    "succeeded": "succeeded",
    "retried": "retried",
    "deadLettered": "dead-lettered",
    "duplicates": "skipped as duplicates",
    "awaitingRetry": "waiting for a retry",
    "awaitingOrder": "waiting for their key",
}
_ALWAYS = ("succeeded", "deadLettered")


def phases_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {_PHASES.get(phase, phase)}" for phase, count in counts.items() if count)


def commands_to_see(namespace: str, job: str | None) -> list[str]:
    return [f"kubectl -n {namespace} {verb} -l job-name={job}" for verb in ("describe pods", "logs") if job]


def _times(status: Mapping[str, Any], key: str) -> str:
    median_s = status.get(key)
    return "" if median_s is None else f"{median_s:g} s (95% within {status.get(f'{key}P95', median_s):g} s)"


def dispatch_lines(status: Mapping[str, Any]) -> list[str]:
    counts = (
        f"{status.get(key, 0):,} {words}"
        for key, words in _OUTCOMES.items()
        if status.get(key) or key in _ALWAYS
    )
    times = [f"{end} {text}" for end in ("start", "finish") if (text := _times(status, f"{end}Seconds"))]
    return [", ".join(counts), *([f"from publish to {', to '.join(times)}"] if times else [])]


def warm_lines(status: Mapping[str, Any]) -> list[str]:
    size, expected, margin, leaving = (
        status.get(key, 0) for key in ("size", "expected", "margin", "leaving")
    )
    per_s, start_s = status.get("perSecond", 0), status.get("startSeconds", 0)
    window = f"{round(expected / (per_s or 1), 1):g} s (a start of {start_s:g} s, less most of the target)"
    parts = (
        f"{per_s:g} messages a second for {window} are {expected:g}, plus a margin of {margin:g}, rounded up"
    )
    parts += f", plus {leaving} for workers that give up" if leaving else ""
    waits = f"messages wait {times}" if (times := _times(status, "waitSeconds")) else "no wait measured yet"
    return [
        f"{size:,} Jobs wanted" + (f": {parts}" if expected or margin else ", and no steady traffic now"),
        f"{waits}; pods have idled for {status.get('idleSeconds', 0):,} s",
        *([f"{status['reason']}: {status.get('message')}"] if status.get("reason") else []),
    ]


def _capacity_text(total: Mapping[str, float]) -> str:
    nodes, cpu, memory, gpus = (total.get(key, 0) for key in ("nodes", "cpu", "memoryBytes", "gpus"))
    size = f"{cpu:.10g} CPU, {round(memory / 2**30, 1):.10g} GiB, {gpus} GPU{'s' * (gpus != 1)}"
    return f"{nodes} node{'s' * (nodes != 1)} ({size})"


def totals_text(totals: Mapping[str, Any]) -> str:
    coming, given = (_capacity_text(totals[key] or {}) for key in ("toGiveBack", "givenBack"))
    return f"To give back: {coming}. Given back so far: {given}."


def arithmetic(decision: Mapping[str, Any], per: str = "Job") -> list[str]:
    """A decision's inputs, one step a line. `per` is what has a capacity. The rest come last, as they are."""
    inputs = dict(decision.get("inputs") or {})
    if decision.get("type") == "message.dead-letter":
        inputs = {name: value for name, value in inputs.items() if name not in _IN_THE_SENTENCE}
    allowed = _allowed(inputs)
    # A hold counts the creates that were allowed before it. Dispatch makes its own later, from what it takes.
    after_creates = decision.get("type") == "jobs.held" and "spare" not in inputs
    steps = [*_dispatched(decision, inputs), *_demand(inputs, per)]
    steps += [*_bounds(inputs, after_creates=after_creates), *_facts(inputs)]
    if rest := [f"{key} {value}" for key, value in inputs.items() if value is not None]:
        steps.append(", ".join(rest))
    if decision.get("type") == "jobs.create":
        count = decision.get("jobs", 0)
        cut = per == "Job" and count < allowed
        steps.append(f"so create {count}" + (", the most that the other limits allow at once" if cut else ""))
    return steps


def _allowed(inputs: Mapping[str, Any]) -> int:
    numbers = _take(dict(inputs), "needed", "max", "unfinished")
    return min(numbers[0], numbers[1] - numbers[2]) if numbers else 0


def _take(inputs: dict[str, Any], *keys: str) -> list[int]:
    """All of these numbers, or none: a custom stage may have put anything there."""
    if all(isinstance(inputs.get(key), int) for key in keys):
        return [inputs.pop(key) for key in keys]
    return []


def _facts(inputs: dict[str, Any]) -> Iterator[str]:
    for sentence in _FACTS:
        names = [name for _, name, _, _ in Formatter().parse(sentence) if name]
        if all(isinstance(inputs.get(name), int | float | str) for name in names):
            yield sentence.format_map({name: str(inputs.pop(name)).removesuffix(".0") for name in names})


def _dispatched(decision: Mapping[str, Any], inputs: dict[str, Any]) -> Iterator[str]:
    if taken := _take(inputs, "taken"):
        source = _SOURCES.get(str(decision.get("reason")), "taken from the queue")
        if decision.get("type") == "message.handover":
            _take(inputs, "max", "unfinished")  # a warm Job needs no room
            yield f"{taken[0]} {source}, one warm Job each, so none is created"
        else:
            yield f"{taken[0]} {source}, one Job each"


def _demand(inputs: dict[str, Any], per: str) -> Iterator[str]:
    if numbers := _take(inputs, *_EXACT):
        ready, unused, capacity, needed = numbers
        if capacity > 0 and needed == max(-((unused - ready) // capacity), 0):
            rounded = ", rounded up" if needed and (ready - unused) % capacity else ""
            quotient = (
                f"({ready} waiting - {unused} that earlier Jobs had room for) / {capacity} a {per}{rounded}"
            )
            yield f"{quotient} = {needed} needed" if ready >= unused else f"{quotient} leaves none needed"
        else:
            room = f"room for {unused} at {capacity} a {per}"
            yield f"{ready} waiting, weighed by each trigger's settings, against {room}: {needed} needed"
    elif _take(inputs, *_EXACT[1:]):
        yield "no queue gave a depth, so none is needed for messages"
    elif (formula := _FORMULAS.get(str(inputs.get("strategy")))) and (numbers := _take(inputs, "pending")):
        given = f"{inputs.pop('ready', None) or 0} waiting and {numbers[0]} pending"
        yield f"the {inputs.pop('strategy')} formula, {formula}, with {given}; demand is waiting / value"
        if inputs.pop("betweenPolls", False):
            yield "between two polls, only for a rise in demand or for room that a Job has made"
    elif numbers := _take(inputs, "ready", "spare"):
        ready, spare = numbers
        yield f"{ready} waiting, one Job each" + (f"; {spare} Jobs are there without one" if spare else "")


def _bounds(inputs: dict[str, Any], *, after_creates: bool) -> Iterator[str]:
    minimum, lacking = _take(inputs, "min"), _take(inputs, "belowMinimum")
    if warm := _take(inputs, "warm"):
        yield f"targetWait keeps {warm[0]} warm" + (f", which lacks {lacking[0]}" if any(lacking) else "")
        lacking = []
    if minimum and minimum[0]:
        yield f"minReplicaCount is {minimum[0]}" + (f", which lacks {lacking[0]}" if any(lacking) else "")
    if level := _take(inputs, "level"):
        lacking = _take(inputs, "belowLevel")
        yield f"the triggers ask for {level[0]} unfinished" + (
            f", which lacks {lacking[0]}" if lacking else ""
        )
    if useful := _take(inputs, "usefulJobs"):
        yield f"the partitions with lag can keep {useful[0]} more busy"
    if any(kept := _take(inputs, "backingOff")):
        yield f"the back-off holds back {kept[0]} for Jobs that failed"
    if numbers := _take(inputs, "max", "unfinished"):
        most, unfinished = numbers
        room = f"= room for {most - unfinished}" if most >= unfinished else "leaves no room"
        when = "after any creates, " if after_creates else ""
        yield f"{when}maxReplicaCount {most} - {unfinished} unfinished {room}"
