"""The `prometheus` and `metrics-api` triggers, which get a number over HTTP."""
