"""Jobs and nodes together, under seeded faults, against P1 to P9. `python -m tests.simulation` runs it.

Every ScaledJob is under `exact` or dispatch, and the connectors aren't simulated. KEDA's formulas have tests
of their own, and P10 has `tests/e2e/test_neighbours.py`.
"""
