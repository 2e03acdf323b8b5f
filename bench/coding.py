"""`hive code` against one shot of the top tier, on jobs that are graded by hidden tests."""

import ast
import hashlib
import json
import statistics
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import hive
from bench.common import LARGE, MEDIUM, Cap, Count, Limit, budget, hardware, rate, timed
from bench.tasks import Row

JOBS = Path(__file__).parent / "jobs" / "final"
HISTORY = Path(__file__).parents[1] / ".benchmarks" / "code-jobs.jsonl"
SLOWDOWN = 1.25
CAP = 1024  # what hive's default budget comes to

Files = dict[str, bytes]
Solver = Callable[[hive.Hive, str, Row], tuple[Files, Row]]  # the files, and notes for the history


def passes(tests: dict[str, str], files: Files) -> bool:
    from hive.jobs.contract import Contract
    from hive.jobs.grading import Grader

    contracts = {path: Contract.of(source, 1) for path, source in tests.items()}
    grades = Grader(contracts, files, 5).grade({}).grades
    return not any(grade.findings for grade in grades.values())


def with_hive(h: hive.Hive, objective: str, job: Row) -> tuple[Files, Row]:
    from hive.jobs.workspace import Workspace

    with tempfile.TemporaryDirectory() as folder:
        for path, code in job.get("given", {}).items():
            Workspace(folder).write(path, code.encode())
        result = h.code(objective, folder)
        said = "possibly gamed" if result.possibly_gamed else result.halt
        return Workspace(folder).files, {"said": said, "steps": [str(turn) for turn in result.turns]}


def in_one_shot(h: hive.Hive, objective: str, job: Row) -> tuple[Files, Row]:
    """One greedy reply for each file, which sees the whole contract and the earlier files.

    Its own asserts and examples are dropped and its imports added, as in a job.
    """
    from hive.jobs.grading import Grader
    from hive.jobs.imports import module_of
    from hive.jobs.objective import Ticket
    from hive.jobs.ratchet import Ratchet
    from hive.jobs.source import Uneditable, tree_of
    from hive.kinds.code.solution import DEFINITIONS, find_solution

    files: dict[str, str] = {}
    for path in sorted(job["hidden"], key=lambda path: not path.startswith("src/")):
        earlier = "".join(f"Import from {module_of(p)}:\n```python\n{c}\n```\n\n" for p, c in files.items())
        prompt = f"{objective}\n\n{earlier}Write {path} in one ```python block, with no tests or examples."
        reply = h.ask(prompt, stop="\n```\n\n").attempts[0].text
        # With no contract, so that no test has a say in what is taken.
        grader = Grader({path: None}, {other: code.encode() for other, code in files.items()}, 5)
        ratchet = Ratchet(grader=grader, ticket=Ticket(path, objective, None), best=grader.grade({}))
        with suppress(Uneditable):
            body = tree_of(find_solution(reply) or "").body
            last = max((n for n, node in enumerate(body) if isinstance(node, DEFINITIONS)), default=0)
            files |= ratchet.revision("\n".join(map(ast.unparse, body[: last + 1]))).version.edits
    return {path: code.encode() for path, code in files.items()}, {"code": files}


def measure(
    arm: str, solve: Solver, h: hive.Hive, seed: int | None, chosen: dict[str, Row], contracts: bool
) -> Iterator[Row]:
    h.ask("Hello", max_tokens=1, extend=False)
    for name, job in chosen.items():
        objective = job["objective"] if contracts else job["objective"].partition("ACCEPTANCE")[0]
        seconds, (files, notes) = timed(solve, h, objective, job)
        row = {"arm": arm, "job": name, "seed": seed, "seconds": round(seconds, 1)}
        row |= {"solved": passes(job["hidden"], files), **notes}
        print(*(row.get(key, "") for key in ("arm", "job", "seed", "solved", "seconds", "said")), flush=True)
        yield row


def mean_seconds(run: Row, arm: str) -> float:
    return statistics.fmean(row["seconds"] for row in run["rows"] if row["arm"] == arm)


def regressions(run: Row, history: list[Row]) -> list[str]:
    """Time is taken as a ratio to the one shot of the same run, since a machine's speed drifts."""
    baselines = [earlier for earlier in history if earlier["subject"] == run["subject"] and earlier["clean"]]
    if not baselines:
        return ["there is no baseline: run this once on a clean tree, without --check"]

    def failed(run: Row) -> set[str]:
        return {row["job"] for row in run["rows"] if row["arm"] == "hive" and not row["solved"]}

    def cost(run: Row) -> float:
        return mean_seconds(run, "hive") / mean_seconds(run, "one shot")

    lost = failed(run).difference(*map(failed, baselines))
    found = [f"{job} was always solved, and no longer is" for job in sorted(lost)]
    # The median, so that a slow run does not become the standard by being recorded.
    if (slower := cost(run) / statistics.median(map(cost, baselines))) > SLOWDOWN:
        found.append(f"it takes {slower:.2f} times as long as it did")
    return found


def is_clean(*commits: str | None) -> bool:
    return len(set(commits)) == 1 and commits[0] is not None and not commits[0].endswith("-dirty")


def jobs(
    folder: Annotated[Path, Option("--jobs")] = JOBS,
    models: Annotated[
        list[str] | None, Option("-m", "--model", help="Once for each tier. Left out, SmolLM2 360M and 1.7B.")
    ] = None,
    limit: Limit = None,
    cap: Cap = CAP,
    seeds: Count = 2,
    contracts: Annotated[bool, Option("--contracts/--without-contracts")] = True,
    history: Path = HISTORY,
    check: Annotated[bool, Option("--check", help="Exit 1 on a regression.")] = False,
) -> None:
    """hive code against one shot, on hidden tests.

    Every run is added to --history. --check compares it with earlier runs of a clean tree that passed,
    on the same jobs, options and hardware. It fails if a job that was always solved is not, or if the
    time over one shot's is 25% above their median.
    """
    from hive.runs.manifest import commit

    chosen = {path.stem: tomllib.loads(path.read_text()) for path in sorted(folder.glob("*.toml"))[:limit]}
    ladder, began_at = models or [MEDIUM, LARGE], commit()
    with hive.Hive(ladder[-1], max_tokens=budget(cap), strategy="reask", repairs=0, gate="off") as h:
        rows = list(measure("one shot", in_one_shot, h, None, chosen, contracts))
    for seed in range(seeds):
        with hive.Hive(ladder[0], ladder[1:], max_tokens=budget(cap), seed=seed) as h:
            rows += measure("hive", with_hive, h, seed, chosen, contracts)

    digest = hashlib.sha256(repr(chosen).encode()).hexdigest()[:12]
    subject = {
        "contracts": contracts,
        "jobs": digest,
        "ladder": ladder,
        "seeds": seeds,
        "hardware": hardware(),
    }
    subject |= {} if cap == CAP else {"cap": cap}
    run = {"version": 1, "commit": began_at, "clean": is_clean(began_at, commit()), "subject": subject}
    run["rows"] = rows
    history.parent.mkdir(parents=True, exist_ok=True)
    with history.open("a+") as file:
        file.seek(0)
        found = regressions(run, [json.loads(line) for line in file]) if check else []
        # A run that failed the check is kept, but would excuse the same failure next time.
        file.write(json.dumps(run | {"clean": run["clean"] and not found}) + "\n")
    print(f"\n{hardware()}, at {began_at}")
    for arm in ("hive", "one shot"):
        solved = [row["solved"] for row in rows if row["arm"] == arm]
        print(f"{arm}: {rate(solved)} pass the hidden tests, {mean_seconds(run, arm):.1f} s a job")
    sys.exit("\n".join(found) or None)
