"""Deleting the oldest finished Jobs beyond the history limits."""

from pipeline.stage import Turn
from pipeline.store.job import Phase
from strategies.jobs.delete import delete_jobs
from strategies.jobs.naming import job_number, name_prefix

_BATCH_MAX = 1000


def history_is_over_limit(turn: Turn) -> bool:
    state, rules = turn.state, turn.rules
    return (
        state.count(Phase.COMPLETE) > rules.successful_kept or state.count(Phase.FAILED) > rules.failed_kept
    )


def trim_history(turn: Turn) -> None:
    state, prefix = turn.state, name_prefix(turn.record)
    # A Job's number must be in the status before its name goes, or a restart would give it out again.
    written = state.reporting.written
    saved = written["ledger"]["sequence"] if written else turn.record.saved.sequence
    for phase, kept in ((Phase.COMPLETE, turn.rules.successful_kept), (Phase.FAILED, turn.rules.failed_kept)):
        ended = sorted(
            (job.record.ended_at, job_number(prefix, name) or 0, name)
            for name in state.by_phase[phase]
            if (job := state.jobs[name]).record
            and not (job.record.deleting or job.record.holds_payload or job.dismissed)
        )
        oldest = ended[: min(max(len(ended) - kept, 0), _BATCH_MAX)]
        delete_jobs(
            turn,
            [state.jobs[name] for _, number, name in oldest if number <= saved],
            "HistoryLimit",
            f"{len(ended)} {phase}, and {kept} are kept",
            {"finished": len(ended), "limit": kept},
        )
