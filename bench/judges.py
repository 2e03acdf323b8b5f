"""The rows that SmolLM3's judges are fitted and tested on, and what a judge gains by picking."""

import ast
import json
import random
import tomllib
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import hive
from bench.common import Count, hardware, rate
from bench.labels import Jobs
from bench.structured_sets import Row, read_rows

EACH = {"gsm8k-chat": 2, "gsm8k-openai": 1}  # answers to a question
INTENTS = {
    "BookRestaurant": "Book a table at a restaurant.",
    "GetWeather": "Get the weather forecast.",
    "PlayMusic": "Play music.",
    "RateBook": "Give a book a rating.",
}


def judge_rows(
    answers: Annotated[Path, Argument(help="A folder of labelled answers.")],
    questions: Annotated[Path, Argument(help="GSM8K's test set.")],
    out: Path,
) -> None:
    """Writes others.jsonl, a random few answers to each question, and own.jsonl, the other questions.

    hard.jsonl has those of the latter whose published solution takes six steps or more.
    """
    chance, chosen = random.Random(0), defaultdict(list)
    for name, count in EACH.items():
        by_question = defaultdict(list)
        for row in map(json.loads, (answers / f"{name}.jsonl").read_text().splitlines()):
            own = {name: row[name] for name in ("id", "kind", "prompt", "answer", "correct")}
            by_question[_bare(row["prompt"])].append(own | {"id": f"{name}:{row['id']}"})
        for question, rows in by_question.items():
            chosen[question] += chance.sample(rows, count)
    rest = [
        {"id": f"gsm8k-{number}", **row}
        for number, row in enumerate(map(json.loads, questions.read_text().splitlines()))
        if _bare(row["question"]) not in chosen
    ]
    # In a random order, so that the first so many are a fair sample.
    others = [row for rows in chance.sample([*chosen.values()], len(chosen)) for row in rows]
    rest = chance.sample(rest, len(rest))
    _write(out, others=others, own=rest, hard=[row for row in rest if row["answer"].count("\n") >= 6])


def code_rows(humaneval: Path, out: Path) -> None:
    """Writes described.jsonl: HumanEval in MBPP's shape, as a description with its first example."""
    from hive.offline.taskset import TaskSet

    rows = []
    for entry in TaskSet(humaneval).entries():
        task, functions = entry.task, ast.parse(entry.task.prelude or "").body
        stubs = [node for node in functions if isinstance(node, ast.FunctionDef)]
        if task.tests and len(stubs) == 1 and (about := ast.get_docstring(stubs[0])):
            words = " ".join(about.split(">>>")[0].split(f"{stubs[0].name}(")[0].split())
            test = ast.unparse(ast.parse(str(task.tests)).body[0])
            rows.append({"id": task.id, "prompt": words, "tests": test, "hidden_tests": entry.hidden_tests})
    random.Random(0).shuffle(rows)  # so that the first so many are a fair sample
    _write(out, described=[row for row in rows if row["prompt"] and row["tests"].startswith("assert")])


def judge_picks(
    rows: Path,
    collection: Annotated[Path, Argument(help="Of the default model's own drafts for those rows.")],
    threads: Count = 1,
) -> None:
    """What the shipped judge's samples gain over one greedy draft.

    Only the tasks whose collected draft would not have been served as it is are run again.
    """
    from hive.offline.compare.figures import difference
    from hive.offline.heads.examples import read_collections
    from hive.offline.scoring import is_right
    from hive.offline.taskset import TaskSet

    entries = {entry.task.id: entry for entry in TaskSet(rows).entries()}
    drafts = read_collections([collection])
    with hive.Hive(threads=threads) as h:
        [gate] = h.runtime.gates
        p = gate.head.predict(drafts.matrix(gate.head.features))
        stands = drafts["finished"] & drafts["clean"] & (p >= gate.escalate_below)
        settled = [(item["right"], len(item["tokens"])) * 2 for item in drafts.where(stands).items]
        doubted = []
        for result in h.map([entries[item["id"]].task for item in drafts.where(~stands).items]):
            entry, first = entries[result.id], result.attempts[0]
            is_served_right = result.ok and is_right(entry, result.answer or "")
            tokens = sum(len(attempt.draft.tokens) for attempt in result.attempts)
            doubted.append((is_right(entry, first.text), len(first.draft.tokens), is_served_right, tokens))
    print(hardware())
    for name, outcomes in {"doubted": doubted, "all": settled + doubted}.items():
        greedy, its_tokens, ours, our_tokens = zip(*outcomes, strict=True)
        lead = difference([*map(float, ours)], [*map(float, greedy)])
        print(f"{name}: greedy {rate(greedy)}; hive {rate(ours)}; {lead}")
        print(f"  tokens written, over greedy's: {sum(our_tokens) / sum(its_tokens):.2f}")


def tool_rows(jobs: Jobs, out: Path) -> None:
    """Writes bfcl.jsonl and everyday.jsonl, to fit whether a tool fits, and snips.jsonl, to test it.

    Most requests also come with other tools, so that their wording alone says nothing of their label.
    Rows with the same tools are together, since the model then reads those once.
    """
    chance, rows, bfcl = random.Random(0), read_rows("tools", jobs / "tool-calls.jsonl"), []
    simple = [row["messages"][0]["content"] for row in rows if row["part"] == "simple_python"]
    for row in chance.sample(rows, len(rows)):
        tools = [tool["function"] for tool in row["tools"]]
        others = chance.sample(simple, row["part"] == "irrelevance" and chance.random() < 0.5)
        text = row["messages"][0]["content"]
        bfcl += _offered(tools, *(([text], others) if row["expect"] else ([], [text, *others])))

    written = tomllib.loads(Path(__file__).with_name("tool_requests.toml").read_text())
    talk, everyday = written.pop("small_talk"), []
    for name, own in written.items():
        names = chance.sample([other for other in written if other != name], chance.choice([0, 0, 1, 2]))
        names.insert(chance.randint(0, len(names)), name)
        areas = {written[name]["area"] for name in names}
        strange = [text for other in written.values() if other["area"] not in areas for text in other["fits"]]
        # A search or a shell can help with nearly any request.
        unfit = chance.sample(talk, 2) + chance.sample(strange, 0 if areas & {"facts", "code"} else 5)
        tools = [_tool(name, written[name]["about"], written[name]["takes"], True) for name in names]
        everyday += _offered(tools, own["fits"], unfit)

    requests, snips = read_rows("slots", jobs / "slots.jsonl"), []
    slots = {row["intent"]: dict.fromkeys(row["expect"], "string") for row in requests}
    requests = chance.sample(requests, len(requests))
    for number, names in enumerate([*combinations(INTENTS, 1), *combinations(INTENTS, 2)]):
        mine = requests[number::10]
        fit, unfit = ([r["text"] for r in mine if (r["intent"] in names) == fits] for fits in (True, False))
        snips += _offered([_tool(n, INTENTS[n], slots[n], False) for n in names], fit[:8], unfit[:8])
    _write(out, bfcl=bfcl, everyday=everyday, snips=snips)


def _tool(name: str, about: str, takes: dict[str, str], needs_all: bool) -> Row:
    properties = {key: {"type": kind} for key, kind in takes.items()}
    parameters = {"type": "object", "properties": properties, "required": [*takes] if needs_all else []}
    return {"name": name, "description": about, "parameters": parameters}


def _offered(tools: list[Row], fit: list[str], unfit: list[str]) -> list[Row]:
    """Only whether a key has a call is read."""
    call = {"name": tools[0]["name"], "arguments": {}}
    keys = {text: [call] * (text in fit) for text in [*fit, *unfit]}
    return [{"prompt": text, "tools": tools, "expect": key} for text, key in keys.items()]


def _write(out: Path, **files: list[dict[str, Any]]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        lines = (json.dumps({"id": f"{name}-{number}"} | row) + "\n" for number, row in enumerate(rows))
        (out / f"{name}.jsonl").write_text("".join(lines))


def _bare(question: str) -> str:
    return " ".join(question.split())
