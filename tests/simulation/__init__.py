"""Jobs and nodes together, under seeded faults, against P1 to P8. `python -m tests.simulation` runs it."""
