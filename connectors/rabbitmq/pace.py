"""How soon a healthy queue is read again."""

from jobtide.connectors.rabbitmq.rota import Urgency

INTERVAL_MIN_S = 0.002
PROBING_S = 0.1
PROBING_CLOSELY_S = 0.01
TAPPED_CLOSELY_S = 0.025
TAPPED_ACTIVE_S = 0.25
ACTIVE_FOR_S = 5.0  # after a bell or a change
# A quorum queue's count lags the bell. The interval widens by this share of the time since: 16 readings.
CHASE_FOR_S = 0.25
CHASE_WIDENING = 0.25
BATCH_S = 2.0


def pace(
    *, tapped: bool, closely: bool, quiet_for_s: float, chasing_for_s: float | None, safety_interval_s: float
) -> tuple[float, Urgency]:
    """`chasing_for_s` is the time since the last bell, if the count has yet to rise for it."""
    if closely:
        interval_s, urgency = TAPPED_CLOSELY_S if tapped else PROBING_CLOSELY_S, Urgency.ACTIVE
    elif quiet_for_s < ACTIVE_FOR_S:
        interval_s, urgency = TAPPED_ACTIVE_S if tapped else PROBING_S, Urgency.ACTIVE
    else:
        interval_s, urgency = safety_interval_s if tapped else PROBING_S, Urgency.IDLE
    if chasing_for_s is not None and chasing_for_s < CHASE_FOR_S:
        return min(interval_s, INTERVAL_MIN_S + chasing_for_s * CHASE_WIDENING), Urgency.NOW
    return interval_s, urgency


def due_at(probed_at: float, interval_s: float) -> float:
    """Long intervals end together, a little early: a probe costs twice as much if it wakes the process."""
    exactly_at = probed_at + interval_s
    return exactly_at - exactly_at % BATCH_S if interval_s >= 2 * BATCH_S else exactly_at
