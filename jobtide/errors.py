"""Failures that end a command with one line and no traceback."""


class RunError(Exception):
    """A check or a run failed."""

    exit_code = 1


class InputError(RunError):
    """The usage was wrong, or an input can't be read."""

    exit_code = 2
