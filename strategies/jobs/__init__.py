"""How many Jobs a ScaledJob gets, and which of them go."""

from collections.abc import Sequence

from jobtide.pipeline.stage import Stage
from jobtide.strategies.jobs.allocate.partitions import fit_partitions
from jobtide.strategies.jobs.backoff import back_off
from jobtide.strategies.jobs.beside_keda import await_handover, bound_shadow, follow_keda
from jobtide.strategies.jobs.between_polls import propose_between_polls
from jobtide.strategies.jobs.claims import keep_ledger
from jobtide.strategies.jobs.create import create_jobs
from jobtide.strategies.jobs.deadline import set_deadlines
from jobtide.strategies.jobs.dispatch import dispatch
from jobtide.strategies.jobs.exact import propose_exact
from jobtide.strategies.jobs.levels import keep_level
from jobtide.strategies.jobs.limits import apply_limits
from jobtide.strategies.jobs.measure import ask_for_readings
from jobtide.strategies.jobs.packing import pack_pods
from jobtide.strategies.jobs.pending import follow_pending
from jobtide.strategies.jobs.podless import explain_podless
from jobtide.strategies.jobs.polling import propose_by_formula
from jobtide.strategies.jobs.restore import open_books
from jobtide.strategies.jobs.retire import sweep
from jobtide.strategies.jobs.settle import settle_commands
from jobtide.strategies.jobs.stalled import bench_outdated
from jobtide.strategies.jobs.status import report_status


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
