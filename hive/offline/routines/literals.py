"""Reads a list or an object in a table's cell, as Python writes it. pandas saves them so."""

import ast
import json
import re
import warnings
from typing import Any

OPENS = re.compile(r"""\s*(?:[\[{]|\(\s*["'])""")
STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A value, and the blank before the next one. NumPy writes no commas, and Python would join two strings.
VALUE = re.compile(
    rf"""(?:np\.str_\((?P<wrapped>{STRING})\)|(?P<bare>{STRING}|\d[\d.]*+))(?P<gap>\s++(?=['"\d]))?"""
)
MOST_CHARACTERS = 100_000


def as_data(cell: Any) -> Any:
    """Anything else is returned as it is."""
    if not (isinstance(cell, str) and len(cell) <= MOST_CHARACTERS and OPENS.match(cell)):
        return cell
    written = VALUE.sub(lambda found: (found["wrapped"] or found["bare"]) + "," * bool(found["gap"]), cell)
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            value = ast.literal_eval(written.strip())
        return json.loads(json.dumps(value, default=sorted)) if not isinstance(value, str) else cell
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell
