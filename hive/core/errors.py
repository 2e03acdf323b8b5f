"""What hive raises. A wrong answer is a finding, never an exception."""


class HiveError(Exception):
    """hive cannot work as asked. The message names the cause and the way out."""


class TaskError(Exception):
    """One task cannot be done. It becomes that task's `error`, and the others go on."""

    cause = "task"
    unbilled = True  # no model has worked on the request that failed


class TooLong(TaskError):
    """The prompt does not fit the tier's context."""


class OutOfTime(TaskError):
    """Thrown into a task's steps when its time limit passes."""

    cause, unbilled = "time", False


class OverBudget(TaskError):
    cause, unbilled = "budget", False


class EndpointFault(TaskError):
    """An endpoint failed, through no fault of the task."""

    cause = "endpoint"

    def __init__(self, message: str, *, unbilled: bool = False) -> None:
        super().__init__(message)
        self.unbilled = unbilled


def brief(text: str, most: int = 300) -> str:
    """`text` cut to about `most` characters, so that a message or a repair prompt stays short."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} … {text[-most // 3 :]}"
