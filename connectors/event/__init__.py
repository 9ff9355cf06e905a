"""The `event` trigger, which is told its depth."""
