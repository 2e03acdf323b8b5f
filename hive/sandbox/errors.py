"""What ends a test without being a fault of the code. They are raised in the worker."""


class Unrunnable(BaseException):
    """A fault of the tests themselves, for which the code is not to blame."""


class Finished(SystemExit):
    """The tests' own exit, with a status that means success."""
