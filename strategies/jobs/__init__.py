"""How many Jobs a ScaledJob gets, and which of them go."""

from collections.abc import Sequence

from pipeline.stage import Stage
from strategies.jobs.backoff import back_off
from strategies.jobs.beside_keda import await_handover, bound_shadow, follow_keda
from strategies.jobs.between_polls import propose_between_polls
from strategies.jobs.claims import keep_ledger
from strategies.jobs.create import create_jobs
from strategies.jobs.deadline import set_deadlines
from strategies.jobs.dispatch import dispatch
from strategies.jobs.exact import propose_exact
from strategies.jobs.levels import keep_level
from strategies.jobs.limits import apply_limits
from strategies.jobs.measure import ask_for_readings
from strategies.jobs.packing import pack_pods
from strategies.jobs.partitions import fit_partitions
from strategies.jobs.pending import follow_pending
from strategies.jobs.podless import explain_podless
from strategies.jobs.polling import propose_by_formula
from strategies.jobs.restore import open_books
from strategies.jobs.retire import sweep
from strategies.jobs.settle import settle_commands
from strategies.jobs.stalled import bench_outdated
from strategies.jobs.status import report_status


def job_stages(custom: Sequence[Stage] = (), *, polls_only: bool = False) -> tuple[Stage, ...]:
    """The stages in their order. Custom ones come before the limits, so none can break the maximum.

    With `polls_only`, KEDA's formulas run as they do in KEDA, and never between their polls.
    """
    return (
        open_books,
        settle_commands,
        follow_keda,
        keep_ledger,
        set_deadlines,
        bench_outdated,
        sweep,
        propose_exact,
        follow_pending,
        propose_by_formula,
        *(() if polls_only else (propose_between_polls,)),
        fit_partitions,
        keep_level,
        back_off,
        pack_pods,
        dispatch,
        *custom,
        bound_shadow,
        await_handover,
        apply_limits,
        create_jobs,
        ask_for_readings,
        explain_podless,
        report_status,
    )
