"""Runs the examples of the README and of docs/, follows their links, and keeps reference.md current.

Each page's blocks run in order, in one folder and one Python namespace. A command must exit 0, no task may
end in an error, and a line that ends in `# prints TEXT` must print that. Every local model is a `StandIn`,
and every URL leads to a server of the test's own, so this shows that an example works, not how well.
"""

import io
import json
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from string import Template

import numpy as np
import pytest
from conftest import ScriptedTier, scripted_model
from servers import Served
from typer.main import get_command

from heads import write_npz_head
from hive.cascade.ladder import Cascade
from hive.cli import app
from hive.core.records import Draft, Usage, derive_seed
from hive.models.store import Model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "heads/README.md"]

# All that is not run. A `hive` command among it is still parsed by the real command line.
NOT_RUN = {
    r"make\b|pip install|\. \.venv/bin/activate": "builds or installs",
    r"hive store ": "needs a proxy's store, as in tests/proxy",
    r"hive (serve|review|proxy)\b": "never returns; a page's client gets a server in this process",
    r"ray |hive run .* --ray ": "needs a cluster, as in test_cluster.py",
    r"vf-eval ": "needs `make verifiers`, as in test_router.py",
}
ONLY_PARSED = {"measurements.md": "its commands take hours, on public sets that are not here"}

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
ORIGIN, OWN_SERVER = re.compile(r"https?://[\w.-]+(:\d+)?"), "http://127.0.0.1:8799"
LAYERS, WIDTH = 24, 8
LABELS = ["account", "billing", "delivery"]

SUMS = {f"What is {n + 7} - {n}?": 7 for n in range(300)}  # enough to certify a judge
EXAMPLES = [
    json.loads(line) for path in ROOT.glob("examples/*.jsonl") for line in path.read_text().splitlines()
]
KEYS = SUMS | {row["prompt"]: row["checker"].get("expect") for row in EXAMPLES}
FUNCTIONS = {
    "double": "def double(x):\n    return 2 * x",
    "slugify": "def slugify(s):\n    return '-'.join(s.lower().split())",
    "count_vowels": "def count_vowels(s):\n    return sum(c in 'aeiou' for c in s.lower())",
    "initials": "def initials(name):\n    return ''.join(f'{w[0].upper()}.' for w in name.split())",
    "to_camel": "def to_camel(name):\n    return name[0] + name.title().replace('_', '')[1:]",
    "to_snake": "def to_snake(name):\n    return ''.join('_' * c.isupper() + c.lower() for c in name)",
}


def reply_to(asked, model):
    """What a model says, and whether that is right. The 360M slips more often, so that tasks escalate."""
    if code := [source for name, source in FUNCTIONS.items() if f"{name}(" in asked]:
        return "```python\n{}\n```".format("\n\n\n".join(code)), True
    if "charged twice" in asked:
        return "billing", True
    if "Oslo" in asked:
        return (
            "It is." if "Light rain" in asked else '{"name": "weather", "arguments": {"city": "Oslo"}}',
            True,
        )
    if "quantity" in asked:
        return '{"item": "lamps", "quantity": 12}', True
    question = next((question for question in KEYS if question in asked), None)
    slips = question and derive_seed(question) % (6 if "360M" in model else 8) == 0
    if slips and isinstance(KEYS[question], int):
        return "Final answer: 1" if question in SUMS else "2 + 2 = 5\nFinal answer: 5", False
    return f"Final answer: {KEYS.get(question, 408)}", True


def reply_of_endpoint(body):
    asked = str(body["messages"][-1]["content"])
    return LABELS[len(asked) % len(LABELS)] if "Classify the text" in asked else "Final answer: 408"


class StandIn(ScriptedTier):
    """Answers the examples' questions. Its hidden states show whether it was right."""

    has_vision = True

    def __init__(self, name):
        super().__init__(name, self.draft, [])

    def load(self):
        pass

    def fingerprint(self):
        return fingerprint_of(self.name)

    def draft(self, request):
        prompt = request.prompt
        asked = prompt if isinstance(prompt, str) else "\n".join(message["content"] for message in prompt)
        text, is_right = reply_to(asked, self.name)
        pieces = re.findall(r"\s*\S+", text)
        written = tuple(pieces[: request.max_tokens])
        shape = len(written) + 1, len(request.layers), WIDTH
        # Equal replies get equal states, so that chance cannot turn an example's judge OFF.
        seed = derive_seed(prompt if isinstance(prompt, str) else text)
        states = np.random.default_rng(seed).normal(is_right, 1, shape).astype(np.float32)
        return Draft(
            "".join(written),
            truncated=len(written) < len(pieces),
            usage=Usage(5, 0, len(written), 0.5),
            tokens=tuple(range(len(written))),
            states=states,
            logprobs=(-0.01,) * len(written),
            pieces=written,
        )


def fingerprint_of(spec):
    return replace(scripted_model(spec), n_layers=LAYERS, width=WIDTH)


def write_readers_files():
    """The files that examples suppose a reader to have, beside those of the repository."""
    shutil.copytree(ROOT / "examples", "examples")
    Path("docs").mkdir()
    shutil.copy(ROOT / "docs/console.png", "docs")
    Path("docs/cache.md").write_text("A cached answer that fails its check is solved afresh.")
    Path("new-tickets.csv").write_text("text,label\nMy password is refused.,account\n")
    Path("texts.txt").write_text("".join(f"Ticket {'x' * n} is late.\n" for n in range(10)))
    Path("labels.txt").write_text("\n".join(LABELS))
    Path("tests.py").write_text("assert slugify('A b') == 'a-b'")
    rows = [{"prompt": prompt, "kind": "number", "expect": key} for prompt, key in SUMS.items()]
    lines = [f"{json.dumps(row)}\n" for row in rows]
    Path("tasks.jsonl").write_text("".join(lines))
    Path("new.jsonl").write_text("".join(lines[:8]))
    table = [rows[0].keys(), *(row.values() for row in rows[:20])]
    Path("tasks.csv").write_text("".join(",".join(map(str, cells)) + "\n" for cells in table))
    write_npz_head("readout-head-intern-decision-0.8b-r2.npz", WIDTH)


def readers_variables():
    questions = list(SUMS)[:150]
    replies = [reply_to(question, "360M") for question in questions]
    pairs = [(question, text) for question, (text, _) in zip(questions, replies, strict=True)]
    return {"pairs": pairs, "correct": [is_right for _, is_right in replies]}


def parse(words):
    """Raises if the command line would refuse these words. It runs nothing."""
    command = get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("hive", words)


class Reader:
    """Follows one page."""

    def __init__(self, page, cli, capsys, monkeypatch):
        self.page, self.cli, self.capsys, self.monkeypatch = page, cli, capsys, monkeypatch
        self.namespace, self.variables, self.source = readers_variables(), {}, ""

    def python(self, block):
        code = compile(block, f"<a block of {self.page.name}>", "exec")
        if self.page.name not in ONLY_PARSED:
            self.source += block
            exec(code, self.namespace)
            printed = self.capsys.readouterr().out.splitlines()
            for promised in re.findall(r"# prints (.*)", block):
                assert promised in printed

    def sh(self, block):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(Template(line).safe_substitute(self.variables), comments=True)
            while words and (assignment := re.fullmatch(r"([A-Z_]+)=(.*)", words[0])):
                self.variables[assignment[1]], words = assignment[2], words[1:]
            if words:
                self.command([re.sub("^~/", "home/", word) for word in words])

    def command(self, words):
        typed = " ".join(words)
        if self.page.name in ONLY_PARSED or any(re.match(pattern, typed) for pattern in NOT_RUN):
            if words[0] == "hive":
                parse(words[1:])
            return
        match words:
            case ["echo", text, "|", *rest]:
                self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{text}\n".encode())))
                self.command(rest)
            case ["hive", *arguments]:
                code, *said = self.cli(*arguments)
                assert code == 0, f"{typed}\n{''.join(said)}"
            case ["pytest", *arguments]:
                # A gate's timing takes seconds and may be too noisy to record. test_latency.py has that.
                Path("test_page.py").write_text(self.source)
                assert pytest.main([*arguments, "--benchmark-disable", "-p", "no:cacheprovider"]) == 0
            case _:
                pytest.fail(f"test_docs.py cannot run `{typed}`. Teach it how, or add it to NOT_RUN.")


@pytest.fixture
def results(monkeypatch, toy):
    """Puts stand-ins in the place of all local models, and gives the results that their loops reach."""
    monkeypatch.setattr("hive.models.store._locate", lambda *_: toy)
    monkeypatch.setattr("hive.models.store.require_loadable", lambda _: None)
    monkeypatch.setattr("hive.judge.registry.spec_of", lambda model, _: model.name)  # as if it were on disk
    monkeypatch.setattr(
        "hive.models.store.Model.fingerprint",
        lambda model, real=Model.fingerprint: (
            fingerprint_of(model.spec) if model.path == toy else real(model)
        ),
    )
    monkeypatch.setattr("hive.engine.local.ladder", lambda models, _: [StandIn(m.spec) for m in models])
    reached, run = [], Cascade.run

    def watched(*arguments, **options):
        result = yield from run(*arguments, **options)
        reached.append(result)
        return result

    monkeypatch.setattr(Cascade, "run", watched)
    return reached


@pytest.fixture
def quick_fitting(monkeypatch):
    monkeypatch.setattr("hive.offline.ranking.RESAMPLES", 20)
    monkeypatch.setattr("hive.offline.heads.training.STRENGTHS", [0.01])
    monkeypatch.setattr("hive.offline.heads.fitting.SHUFFLES", 1)


@pytest.mark.filterwarnings("ignore:.*left out.*console.png")
@pytest.mark.usefixtures("quick_fitting", "users_cache")  # the embedder is real, and is kept there
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, results, endpoint, cli, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXAMPLE_KEY", "example")
    write_readers_files()
    reader, text = Reader(page, cli, capsys, monkeypatch), page.read_text(encoding="utf-8")
    mock = endpoint(reply_of_endpoint).url.removesuffix("/v1")
    with ExitStack() as stack:
        served = stack.enter_context(Served()).url if OWN_SERVER in text else None
        text = ORIGIN.sub(lambda found: served if found[0] == OWN_SERVER else mock, text)
        for language, block in FENCE.findall(text):
            readers = {"python": reader.python, "sh": reader.sh, "json": json.loads, "toml": tomllib.loads}
            readers["jsonl"] = lambda lines: list(map(json.loads, lines.splitlines()))
            assert language in (*readers, "text", ""), f"a block of {language} would go untested"
            readers.get(language, str)(block)
            assert [result.error for result in results if result.error] == [], block


def test_the_job_that_is_shown_is_the_one_that_is_run():
    assert (ROOT / "examples/job.md").read_text() in (ROOT / "docs/jobs.md").read_text(encoding="utf-8")


def test_the_reference_is_current():
    docs = runpy.run_path(ROOT / "docs/generate.py")
    assert docs["PAGE"].read_text(encoding="utf-8") == docs["page"](), "run: python docs/generate.py"


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_leads_somewhere(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link)] == []


def test_every_page_that_the_code_names_exists():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("hive/**/*.py"))
    named = {name for source in sources for name in re.findall(r"\bdocs/[\w-]+\.md", source)}
    assert {name for name in named if not (ROOT / name).exists()} == set()
