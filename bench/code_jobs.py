"""`hive code` against one shot of the top tier, on jobs that are graded by hidden tests.

    python bench/code_jobs.py                      # two seeds, with the contracts
    python bench/code_jobs.py --without-contracts  # a subject of its own, with its own history
    python bench/code_jobs.py --check              # exits 1 on a regression

Every run is added to a history outside git. Only runs of a clean tree serve as a baseline.
"""

import argparse
import hashlib
import json
import statistics
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from common import SMOL, hardware, rate

import hive
from hive.jobs.contract import Contract
from hive.jobs.grading import Grader
from hive.jobs.imports import module_of
from hive.jobs.parts import definitions
from hive.jobs.tidying import tidied, with_imports, without_asserts
from hive.jobs.wishes import Wishes
from hive.jobs.workspace import Workspace
from hive.kinds.code.solution import find_solution
from hive.runs.manifest import commit

JOBS = Path(__file__).parent / "jobs"
HISTORY = Path(__file__).parents[1] / ".benchmarks" / "code-jobs.jsonl"
SLOWDOWN = 1.25


def passes(tests, files):
    contracts = {path: Contract.of(source, 1) for path, source in tests.items()}
    return not any(one.findings for one in Grader(contracts, files, 5).grade({}).standings.values())


def with_hive(h, objective, job):
    with tempfile.TemporaryDirectory() as folder:
        result = h.code(objective, folder)
        said = "possibly gamed" if result.possibly_gamed else result.halt
        return Workspace(folder).files, {"said": said, "steps": [str(turn) for turn in result.turns]}


def in_one_shot(h, objective, job):
    """One greedy reply for each file, which sees the whole contract and the earlier files.

    Its own asserts and examples are dropped and its imports added, as in a job.
    """
    files = {}
    for path in sorted(job["hidden"], key=lambda path: not path.startswith("src/")):
        earlier = "".join(f"Import from {module_of(p)}:\n```python\n{c}\n```\n\n" for p, c in files.items())
        prompt = f"{objective}\n\n{earlier}Write {path} in one ```python block, with no tests or examples."
        reply = h.ask(prompt, stop="\n```\n\n").attempts[0].text
        homes = {name: module_of(other) for other, code in files.items() for name in definitions(code)}
        code = tidied(without_asserts(find_solution(reply) or ""), "", Wishes(objective, "", ""), ())
        files[path] = with_imports(code, homes)
    return {path: code.encode() for path, code in files.items()}, {"code": files}


def measure(arm, solve, h, seed, jobs, given):
    h.ask("Hello", max_tokens=1, extend=False)
    for name, job in jobs.items():
        objective = (
            job["objective"].partition("ACCEPTANCE")[0] if given.without_contracts else job["objective"]
        )
        start = time.perf_counter()
        files, notes = solve(h, objective, job)
        row = {"arm": arm, "job": name, "seed": seed, "seconds": round(time.perf_counter() - start, 1)}
        row |= {"solved": passes(job["hidden"], files), **notes}
        print(*(row.get(key, "") for key in ("arm", "job", "seed", "solved", "seconds", "said")), flush=True)
        yield row


def seconds(run, arm):
    return statistics.fmean(row["seconds"] for row in run["rows"] if row["arm"] == arm)


def regressions(run, history):
    """Time is taken as a ratio to the one shot of the same run, since a machine's speed drifts."""
    baselines = [one for one in history if one["subject"] == run["subject"] and one["clean"]]
    if not baselines:
        return ["there is no baseline: run this once on a clean tree, without --check"]

    def failed(one):
        return {row["job"] for row in one["rows"] if row["arm"] == "hive" and not row["solved"]}

    def cost(one):
        return seconds(one, "hive") / seconds(one, "one shot")

    lost = failed(run).difference(*map(failed, baselines))
    found = [f"{job} was always solved, and no longer is" for job in sorted(lost)]
    # The median, so that a slow run does not become the standard by being recorded.
    if (slower := cost(run) / statistics.median(map(cost, baselines))) > SLOWDOWN:
        found.append(f"it takes {slower:.2f} times as long as it did")
    return found


def is_clean(*commits):
    return len(set(commits)) == 1 and commits[0] is not None and not commits[0].endswith("-dirty")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=Path, default=JOBS / "final")
    parser.add_argument("--ladder", nargs="+", default=[f"{SMOL}-360M-Instruct", f"{SMOL}-1.7B-Instruct"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--without-contracts", action="store_true")
    parser.add_argument("--history", type=Path, default=HISTORY)
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()
    jobs = {path.stem: tomllib.loads(path.read_text()) for path in sorted(given.jobs.glob("*.toml"))}
    began_at, rows = commit(), []
    with hive.Hive(given.ladder[-1], strategy="reask", repairs=0, gate="off") as h:
        rows += measure("one shot", in_one_shot, h, None, jobs, given)
    for seed in range(given.seeds):
        with hive.Hive(given.ladder[0], given.ladder[1:], seed=seed) as h:
            rows += measure("hive", with_hive, h, seed, jobs, given)

    subject = {
        "contracts": not given.without_contracts,
        "jobs": hashlib.sha256(repr(jobs).encode()).hexdigest()[:12],
        **{"ladder": given.ladder, "seeds": given.seeds, "hardware": hardware()},
    }
    run = {"version": 1, "commit": began_at, "clean": is_clean(began_at, commit()), "subject": subject}
    run["rows"] = rows
    given.history.parent.mkdir(parents=True, exist_ok=True)
    with given.history.open("a+") as file:
        file.seek(0)
        found = regressions(run, [json.loads(line) for line in file]) if given.check else []
        # A run that failed the check is kept, but would excuse the same failure next time.
        file.write(json.dumps(run | {"clean": run["clean"] and not found}) + "\n")
    print(f"\n{hardware()}, at {began_at}")
    for arm in ("hive", "one shot"):
        solved = [row["solved"] for row in rows if row["arm"] == arm]
        print(f"{arm}: {rate(solved)} pass the hidden tests, {seconds(run, arm):.1f} s a job")
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
