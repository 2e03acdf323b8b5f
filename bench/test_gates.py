"""The latency gates. Each reference does the same sort of work, so that a ratio travels between machines."""

import json
import subprocess
import sys
from contextlib import closing
from fractions import Fraction

import jsonschema
from common import SMOL, messages_of, plain_llama

import hive
from hive.models.store import fetch

SOLUTION = """
def primes_below(limit):
    found = []
    for n in range(2, limit):
        if all(n % prime for prime in found):
            found.append(n)
    return found
"""
TESTS = """
assert primes_below(2) == []
assert primes_below(12) == [2, 3, 5, 7, 11]
assert len(primes_below(100)) == 25
"""
FORK_SERVER = """
import collections, os, re, sys, typing
while os.read(0, 1):
    if not os.fork():
        exec(sys.argv[1], {})
        os.write(1, b"1")
        os._exit(0)
    os.wait()
"""
WORKING = """The shop gets 17 crates of 24 eggs, so it has 17 × 24 = 408 eggs.
After 39 break, \\( 408 - 39 = 369 \\) are left.
At $0.25 each, they sell for 369 * $0.25 = $92.25.

Final answer: 92.25"""
ORDER = json.dumps({"lines": [{"item": f"lamp {n}", "quantity": n} for n in range(20)]})
LINE = {"properties": {"item": {"type": "string"}, "quantity": {"type": "integer"}}, "required": ["item"]}
SCHEMA = {"type": "object", "properties": {"lines": {"type": "array", "items": LINE}}}


def passing(answer, **options):
    def check():
        assert hive.check(answer, **options).status == "pass"

    return check


def test_a_code_check_over_an_unconfined_fork(latency_gate):
    command = [sys.executable, "-I", "-S", "-c", FORK_SERVER, SOLUTION + TESTS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        latency_gate(
            passing(SOLUTION, tests=TESTS),
            reference=lambda: server.stdin.write(b"1") and server.stdout.read(1),
        )


def test_an_arithmetic_check_over_summing_fractions(latency_gate):
    numbers = ["17", "24", "408", "39", "369", "0.25", "92.25"]
    latency_gate(passing(WORKING, kind="number"), reference=lambda: sum(map(Fraction, numbers)))


def test_a_json_check_over_jsonschema(latency_gate):
    latency_gate(
        passing(ORDER, schema=SCHEMA), reference=lambda: jsonschema.validate(json.loads(ORDER), SCHEMA)
    )


def test_an_ask_over_plain_llama(latency_gate):
    path = fetch(f"{SMOL}-135M-Instruct").path
    task = hive.Task("Count from 1 to 100.", max_tokens=8)  # which hive doubles
    with hive.Hive(path) as h, closing(plain_llama(path)) as llama:
        assert h.ask(task).usage.completion_tokens == 16
        latency_gate(
            lambda: h.ask(task),
            reference=lambda: llama.create_chat_completion(messages_of(task), max_tokens=16, temperature=0),
        )
