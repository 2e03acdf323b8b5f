"""Writes the table of settings into library.md. Run it after a change to hive/core/settings.py."""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from hive.core.declaring import use_of
from hive.core.settings import FIELDS

PAGE = Path(__file__).with_name("library.md")
TABLE = re.compile(r"(<!-- settings:.*?\n).*(<!-- end of settings)", re.DOTALL)


def row(name, field):
    flag = f"`--{name.strip('_').replace('_', '-')}`" if use_of(field).flag else ""
    default = "none" if field.default is None else f"`{json.dumps(field.default)}`"
    meaning = " ".join(field.description.split())
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(f'`{word}`' for word in get_args(field.annotation))}."
    return f"| `{name}` | {flag} | {default} | {meaning} |\n"


def page():
    rows = "".join(row(name, field) for name, field in FIELDS.items())
    table = f"\n| setting | flag | default | meaning |\n|---|---|---|---|\n{rows}\n"
    return TABLE.sub(lambda found: found[1] + table + found[2], PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
