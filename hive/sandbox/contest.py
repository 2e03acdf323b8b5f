"""Judges a program by pairs of input and output. Each pair gets a worker, and the time limit, of its own."""

from itertools import zip_longest

from hive.core.errors import TaskError
from hive.core.pairs import pairs_in, trimmed
from hive.core.records import Finding, Outcome
from hive.sandbox.job import Job, run_confined, syntax_finding
from hive.sandbox.suite import MOST_CHARACTERS

MOST_PAIRS = 1000
MOST_SHOWN = 100  # characters of an input, or of a line


def run_pairs(job: Job, most_findings: int) -> tuple[list[Finding], list[Outcome]]:
    if len(job.tests) > MOST_CHARACTERS or len(pairs := pairs_in(job.tests)) > MOST_PAIRS:
        raise TaskError(f"at most {MOST_PAIRS:,} pairs are run, of {MOST_CHARACTERS:,} characters in all")
    findings: list[Finding] = []
    tests = [Outcome(f"input {_shown(given)}", "unknown", "not run") for given, _ in pairs]
    for number, (given, wanted) in enumerate(pairs):
        [[_, status, line, said]], _ = run_confined(job._replace(tests="", stdin=given))
        if status == "syntax":
            return [syntax_finding(line, said)], tests
        if status == "printed":
            said = _difference(trimmed(bytes.fromhex(said).decode(errors="replace")), wanted)
        message = said and f"for the {tests[number].name}, the program {said}"
        tests[number] = Outcome(tests[number].name, "fail" if message else "pass", message)
        findings += [Finding("tests", message)] if message else []
        if len(findings) == most_findings or (status == "fail" and said.startswith("did not finish")):
            break
    return findings, tests


def _difference(printed: str, wanted: str) -> str:
    if printed == wanted:
        return ""
    lines = enumerate(zip_longest(printed.split("\n"), wanted.split("\n")), 1)
    number, (got, due) = next((number, pair) for number, pair in lines if pair[0] != pair[1])
    where = f" on line {number}" if "\n" in printed + wanted else ""
    return f"printed {_shown(got)}{where}, where {_shown(due)} belongs"


def _shown(text: str | None) -> str:
    return "nothing" if text is None else repr(text[:MOST_SHOWN]) + "…" * (len(text) > MOST_SHOWN)
