"""The kinds of task. Each owns its prompt, reading, checks, repair and sameness: see core/kind.py."""

from hive.kinds import boxed, choice, code, extract, json, label, number, text, tools

__all__ = ["boxed", "choice", "code", "extract", "json", "label", "number", "text", "tools"]
