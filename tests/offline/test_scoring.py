"""Scoring code by tests that the loop never saw."""

import json

import pytest

from hive.offline.scoring import is_right, review_keys
from hive.offline.taskset import TaskSet

RIGHT, WRONG = "def cube(n): return n ** 3", "def cube(n): return n * 3"


def task_set(folder, **row):
    (path := folder / "tasks.jsonl").write_text(json.dumps({"prompt": "Write cube.", "kind": "code"} | row))
    return TaskSet(path)


@pytest.mark.parametrize("visible", [{}, {"tests": "assert cube(0) == 0"}])
def test_hidden_tests_do_not_choose_among_a_replys_versions(tmp_path, visible):
    [entry] = task_set(tmp_path, hidden_tests="assert cube(2) == 8", **visible).entries()
    reply = "```python\n{}\n```\nOr:\n```python\n{}\n```".format
    assert [is_right(entry, reply(*pair)) for pair in ((WRONG, RIGHT), (RIGHT, WRONG))] == [True, False]


def test_hidden_tests_that_cannot_fail_are_named_before_the_run(tmp_path):
    [doubt] = review_keys(task_set(tmp_path, hidden_tests="print(cube(2) == 8)"))
    assert "only prints" in doubt
