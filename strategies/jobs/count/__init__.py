"""Count: how many Jobs are wanted.

    ledger     which Jobs can still take work; every counter keeps it
    exact      Jobs for the messages beyond that, with claims counted by the best evidence there is:
      reports    workers say so
      arrivals   a running total of arrivals
      in_flight  a count of the messages that workers hold
      estimator  depths alone
    formula    KEDA's four formulas

Dispatch needs no evidence, since jobtide takes the messages itself: see `strategies.jobs.dispatch`.
"""
