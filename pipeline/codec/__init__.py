"""Events, decisions and logs as CloudEvents 1.0 in JSON."""
