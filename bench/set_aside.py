"""Parts a published task file into 200 tasks for final comparisons, and the rest for fitting and tuning.

    python bench/set_aside.py SVAMP.json DIR    # writes DIR/SVAMP-final.jsonl and DIR/SVAMP-open.jsonl

The choice depends on the ids alone. A file's first 100 tasks are never chosen, since quick trials use them.
"""

import argparse
import hashlib
import json
from pathlib import Path

from hive.offline.formats import row_id
from hive.offline.rows import read_rows

FINAL, USED_BY_TRIALS = 200, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    rows = [row for _, row in read_rows(given.tasks)]
    ids = [str(row_id(row)) for row in rows]
    final = set(sorted(ids[USED_BY_TRIALS:], key=lambda one: hashlib.sha256(one.encode()).digest())[:FINAL])
    given.out.mkdir(parents=True, exist_ok=True)
    for name, wanted in (("final", True), ("open", False)):
        lines = [json.dumps(row) for row, one in zip(rows, ids, strict=True) if (one in final) == wanted]
        (path := given.out / f"{given.tasks.stem}-{name}.jsonl").write_text("\n".join(lines) + "\n")
        print(f"{path}: {len(lines)} tasks")


if __name__ == "__main__":
    main()
