"""The kinds of task. Each owns its prompt, reading, checks, repair and sameness: see core/kind.py."""

from hive.kinds import boxed, choice, code, json, number, text

__all__ = ["boxed", "choice", "code", "json", "number", "text"]
