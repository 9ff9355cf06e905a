"""How a check fails."""


class BrokenPromiseError(AssertionError):
    def __init__(self, promise, what):
        super().__init__(f"{promise}: {what}")
        self.promise = promise  # P1 to P9, `liveness`, `books` or `replay`


def expect(condition, promise, what):
    if not condition:
        raise BrokenPromiseError(promise, what)
