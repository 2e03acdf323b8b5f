"""Fixtures import what they need themselves, so that the checks can be tested where llama.cpp is missing."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from hypothesis import settings

import hive
from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Usage

pytest_plugins = ["pytester"]
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_configure(config):
    """Each worker of xdist gets cores of its own, since llama.cpp's threads crawl on shared ones."""
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        number, cores = int(worker["workerid"].removeprefix("gw")), sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[number :: worker["workercount"]] or cores)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def scripted_model(name):
    return Fingerprint(name, "script", "none", n_layers=4, width=8, samples=name, wording="")


class ScriptedTier:
    """Plays queued replies, or asks a function for each, and remembers its requests."""

    rewinds = scores = has_vision = False

    def __init__(self, name, script, log):
        self.name, self.requests, self.waiting, self.log = name, [], [], log
        replies = None if callable(script) else iter(script)
        self.reply = script if callable(script) else lambda request: next(replies)

    def describe(self):
        return {
            "spec": self.name,
            "architecture": "script",
            "type": "none",
            "sha256": self.name,
            "device": "none",
        }

    def fingerprint(self):
        return scripted_model(self.name)

    def sees(self):
        return self.has_vision

    def submit(self, request):
        self.requests.append(request)
        self.waiting.append((request, self.reply(request)))

    def step(self):
        """A reply of None never ends."""
        self.log.append(self.name)
        ended = [(request, reply) for request, reply in self.waiting if reply is not None]
        self.waiting = [pair for pair in self.waiting if pair[1] is None]
        return [(r, Draft(x, usage=Usage(5, 0, 3, 0.5)) if isinstance(x, str) else x) for r, x in ended]

    def cancel(self, request):
        self.waiting = [pair for pair in self.waiting if pair[0] is not request]

    def interrupt(self):
        pass

    def close(self):
        self.waiting = []


@pytest.fixture
def script(monkeypatch):
    """Gives the next `Hive` these scripts as its tiers, and returns the tiers."""

    def install(*scripts):
        log = []
        tiers = [ScriptedTier(f"tier{n}", one, log) for n, one in enumerate(scripts)]
        monkeypatch.setattr("hive.runtime._open_tiers", lambda *_: tiers)
        return tiers

    return install


@pytest.fixture
def ask(script):
    """Asks one question of scripted tiers, and returns the result and the tiers."""

    def run(*scripts, settings=None, prompt="How many?", **options):
        tiers = script(*scripts)
        with hive.Hive(**settings or {}) as h:
            return h.ask(prompt, **options), *tiers

    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, and returns its exit code, stdout and stderr."""
    from hive.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["hive", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests fill a cache of their own. Only the real model is kept in the user's, to download it once."""
    users = os.environ.get("HIVE_CACHE", "")
    os.environ["HIVE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))
    return users


@pytest.fixture(scope="session")
def smol(own_cache):
    """The smallest real model: its GGUF, and the folder that it was converted from."""
    from hive.models import hub, store

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HIVE_CACHE", own_cache)
        return store.fetch(SMOL).path, hub.on_disk(SMOL.removeprefix("hf:"))


@pytest.fixture
def words(monkeypatch):
    """Routines get an encoder that counts words."""
    from routines import use_words

    use_words(monkeypatch)


@pytest.fixture
def users_cache(own_cache, monkeypatch):
    """For a test that fetches a real model by name."""
    monkeypatch.setenv("HIVE_CACHE", own_cache)


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    from toys import ARCHITECTURES, write_architecture

    folder = tmp_path_factory.mktemp("toys")
    return {name: write_architecture(folder / f"{name}.gguf", name) for name in ARCHITECTURES}


@pytest.fixture(scope="session")
def toy(toys):
    return toys["llama"]


@pytest.fixture(scope="session")
def toy_chat(toy):
    """The toy's vocabulary and template."""
    with hive.Hive(toy) as h:
        yield h.runtime.tiers[0].load().chat


@pytest.fixture
def python():
    """Starts Python on some code, with pipes. Whatever is still running at the end is killed."""
    children = []

    def start(code, *arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        children.append(
            subprocess.Popen([sys.executable, "-uc", code, *map(str, arguments)], text=True, **pipes)
        )
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def endpoint(monkeypatch):
    """Starts a mock of an OpenAI-compatible endpoint, which plays these replies."""
    from servers import Endpoint

    monkeypatch.setattr("hive.engine.endpoint.PAUSE", 0.01)
    with ExitStack() as stack:
        yield lambda *replies, **options: stack.enter_context(Endpoint(*replies, **options))


@pytest.fixture
def serve(script):
    """Starts the server in this process, on these scripted tiers or else on the settings' models."""
    from servers import Served

    def start(*scripts, **options):
        tiers = script(*scripts) if scripts else []
        server = stack.enter_context(Served(**options))
        server.tiers = tiers
        return server

    with ExitStack() as stack:
        yield start


def program(name):
    """A program that some tests need. CI has them all, and never skips."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("HIVE_WERROR") else pytest.skip)(f"{name} is not on the PATH")
    return path


@pytest.fixture
def batches(monkeypatch):
    """The chunks of every batch that is decoded."""
    from hive.engine import context

    seen, decode = [], context.Context.decode
    monkeypatch.setattr(
        context.Context,
        "decode",
        lambda self, chunks, *rest: seen.append(chunks) or decode(self, chunks, *rest),
    )
    return seen


@pytest.fixture(scope="module")
def browser():
    """It can reach only this machine."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=offline)
