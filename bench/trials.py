"""Ways to spend a draft on word problems, those that hive keeps and those that lost to them.

    python bench/trials.py sets/SVAMP-open.jsonl

Repairs and the upper tier get only the drafts with a false equation. Seconds are the engine's,
for one task, in batches. The key is used only to count what is right.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from common import SMOL, hardware, messages_of, rate

import hive
from hive.cascade import strategies
from hive.cascade.policy import Move, Rules, decide
from hive.cascade.turn import Turn
from hive.core.interfaces import single
from hive.core.records import Attempt, Draft, Request
from hive.core.result import Result
from hive.engine.slots import common_length
from hive.kinds.checker import Checks
from hive.kinds.worked import Worked, is_over
from hive.offline.scoring import is_right
from hive.offline.taskset import TaskSet

SMALL, CAP, CHECKS, WORKED = f"{SMOL}-360M-Instruct", 256, Checks(), Worked()
PROGRAM = """# Mina had some stamps. She gave 15 to her cousin and now has 32. How many did she have at first?
given = 15
left = 32
answer = left + given

# A ferry has 4 decks. It makes 9 trips a day with 35 cars on each. How many cars does it carry in a day?
trips = 9
cars = 35
answer = trips * cars

# {}
"""


def report(name, hits, drafts):
    seconds = sum(draft.usage.seconds for draft in drafts) / len(hits)
    tokens = sum(draft.usage.completion_tokens for draft in drafts) / len(hits)
    print(f"| {name} | {rate(hits)} | {tokens:.0f} tokens | {seconds:.2f} s |", flush=True)


def plain(entry):
    return Request(messages_of(entry.task), CAP)


def each(runtime, jobs):
    def numbered(number, steps):
        return number, (yield from steps)

    done = dict(runtime.work(numbered(*job) for job in enumerate(jobs)))
    return [done[number] for number in sorted(done)]


def stopping(entries, drafts):
    """Replays the whole drafts, token by token."""
    kept = []
    for draft in drafts:
        texts = list(accumulate(draft.pieces))
        ends = (n for n, piece in enumerate(draft.pieces, 1) if "\n" in piece and is_over(texts[n - 1]))
        kept.append(next(ends, len(texts)))
    hits = [is_right(e, "".join(d.pieces[:n])) for e, d, n in zip(entries, drafts, kept, strict=True)]
    print(f"| stopped early | {rate(hits)} | {sum(kept) / len(kept):.0f} tokens | |")


def program(runtime, entries):
    prompts = (PROGRAM.format(entry.task.question) for entry in entries)
    drafts = each(
        runtime, (single(0, Request(p, 64, until=lambda text: "answer =" in text)) for p in prompts)
    )
    tests = (f"assert abs(answer - {entry.expect}) < 1e-6" for entry in entries)
    hits = [hive.check(d.text, tests=test).status == "pass" for d, test in zip(drafts, tests, strict=True)]
    report("a program, run in the sandbox", hits, drafts)


def repairs(runtime, flagged):
    def repaired(entry, draft, way):
        first = Attempt("solve", 0, "", draft, CHECKS.inspect(entry.task, draft))
        yield from single(0, replace(plain(entry), max_tokens=1, opening=draft.text))  # back into the cache
        turn = Turn(CHECKS, entry.task, 0, "", [first])
        request = replace(plain(entry), max_tokens=CAP // 2, until=is_over)
        drafter = strategies.Drafter(turn, request, shortcut=None, gate=None, steers=way is Move.SPLICE)
        while decide(drafter.standing(), Rules()) is way:
            yield from drafter.draft(way)
        return Result(None, turn.record)

    for name, way in {"re-ask": Move.REASK, "splice": Move.SPLICE}.items():
        results = each(runtime, (repaired(entry, draft, way) for entry, draft in flagged))
        hits = [r.ok and is_right(e, r.answer) for (e, _), r in zip(flagged, results, strict=True)]
        report(name, hits, [one.draft for result in results for one in result.attempts[1:]])


def handovers(runtime, flagged):
    for name, keeps in {
        "the upper tier, from the checked part": True,
        "the upper tier, afresh": False,
    }.items():
        openings = (WORKED.spliced(draft).text * keeps for e, draft in flagged)
        requests = (replace(plain(e), opening=text) for (e, _), text in zip(flagged, openings, strict=True))
        drafts = each(runtime, (single(1, request) for request in requests))
        report(name, [is_right(e, d.text) for (e, _), d in zip(flagged, drafts, strict=True)], drafts)
    agreed = sum(common_length(d.tokens, lower.tokens) for (_, lower), d in zip(flagged, drafts, strict=True))
    needed = sum(len(draft.tokens) for draft in drafts)
    print(f"Checked as a speculation, the lower draft gives {agreed} of those {needed} tokens.")


def scored(gate, entry, seed):
    request = replace(plain(entry), temperature=strategies.VOTE_TEMPERATURE if seed else 0, seed=seed)
    draft = yield from single(0, gate.prepare(request))
    score = yield from gate.score(entry.task, request.prompt, draft)
    return replace(draft, states=None), score.p_correct


def votes(entries, rounds):
    for name, weighs in {"a vote of three": False, "the same, weighted by the head": True}.items():
        hits = []
        for entry, *voters in zip(entries, *rounds, strict=True):
            tally = Counter()
            for draft, p in voters:
                if (checked := CHECKS.inspect(entry.task, Draft(draft.text))).status != "fail":
                    tally[checked.value] += p if weighs else 1
            hits.append(bool(tally) and is_right(entry, f"Final answer: {max(tally, key=tally.get)}"))
        report(name, hits, [draft for voters in rounds for draft, _ in voters])


def efforts(entries):
    for effort in ("low", "medium", "high"):
        with hive.Hive(SMALL, effort=effort, max_tokens=CAP // 2) as h:
            results = list(h.map(entry.task for entry in entries))
        hits = [r.ok and is_right(e, r.answer) for e, r in zip(entries, results, strict=True)]
        report(f"effort {effort}", hits, [one.draft for result in results for one in result.attempts])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--skip", nargs="*", choices=["votes", "efforts"], default=[])
    given = parser.parse_args()
    entries = list(TaskSet(given.tasks, given.limit).entries())
    print(hardware())
    with hive.Hive(SMALL, f"{SMOL}-1.7B-Instruct") as h:
        runtime = h.runtime

        def drafted(seed):
            return each(runtime, (scored(runtime.gates[0], entry, seed) for entry in entries))

        greedy = drafted(0)
        drafts = [draft for draft, _ in greedy]
        pairs = list(zip(entries, drafts, strict=True))
        report("a greedy draft at length", [is_right(entry, draft.text) for entry, draft in pairs], drafts)
        stopping(entries, drafts)
        program(runtime, entries)
        flagged = [(e, draft) for e, draft in pairs if WORKED.spliced(draft) and not draft.truncated]
        repairs(runtime, flagged)
        handovers(runtime, flagged)
        if "votes" not in given.skip:
            votes(entries, [greedy, drafted(1), drafted(2)])
    if "efforts" not in given.skip:
        efforts(entries)


if __name__ == "__main__":
    main()
