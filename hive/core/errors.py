"""What hive raises. A wrong answer is a finding, never an exception."""


class HiveError(Exception):
    """hive cannot work as asked. The message names the cause and the way out."""


class TaskError(Exception):
    """One task cannot be done. It becomes that task's `error`, and the others go on."""


def brief(text: str, most: int = 300) -> str:
    """`text` cut to about `most` characters, so that a message or a repair prompt stays short."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} … {text[-most // 3 :]}"
