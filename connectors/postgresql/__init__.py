"""The `postgresql` trigger: the number that a query gives."""
