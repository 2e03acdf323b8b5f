"""hive against Instructor's retries over llama-server, on one GGUF. Needs `pip install instructor`.

The server holds Instructor's replies to their schema. Code is validated by the visible test, in hive's
sandbox, and a failure is quoted back twice at most.
"""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import instructor
from instructor.core import IncompleteOutputException, InstructorRetryException
from openai import DefaultHttpxClient, OpenAI
from pydantic import BaseModel, field_validator
from race import llama_server, parser_for, run, with_hive

import hive
from hive.models.store import fetch
from hive.offline.taskset import TaskSet


class Bare(BaseModel):
    answer: float


class Reasoned(BaseModel):
    reasoning: str
    answer: float


def passing(tests):
    class Solution(BaseModel):
        code: str

        @field_validator("code")
        @classmethod
        def passes(cls, code):
            if findings := hive.check(code, tests=tests).findings:
                raise ValueError(findings[0].message)
            return code

    return Solution


@contextmanager
def with_instructor(path, given, shape):
    def answer(task):
        question = task.question + (
            f"\n\nThe code must pass these tests:\n{task.tests}" if task.tests else ""
        )
        try:
            reply = client.create(
                model="local",
                messages=[{"role": "user", "content": question}],
                response_model=passing(task.tests) if task.tests else shape,
                max_retries=2,
                max_tokens=given.cap,
                temperature=0,
            )
        except (InstructorRetryException, IncompleteOutputException) as error:
            failures[type(error.__cause__ or error).__name__] += 1
            return None
        return reply.code if task.tests else f"Final answer: {reply.answer}"

    failures = Counter()
    logging.disable()
    with llama_server(path, given) as address, ThreadPoolExecutor(given.slots) as clients:
        http = DefaultHttpxClient(trust_env=False)
        openai = OpenAI(base_url=address, api_key="none", timeout=3600, http_client=http)
        client = instructor.from_openai(openai, mode=instructor.Mode.JSON_SCHEMA)
        yield lambda tasks: list(clients.map(answer, tasks))
    print(f"Instructor gave no answer for these causes: {dict(failures)}", flush=True)


def main():
    # Long turns, since a stopped arm's sandbox runs on, and an endless loop there lasts five seconds.
    given = parser_for(__doc__, limit=50, rounds=1, turn=20).parse_args()
    path = fetch(given.model).path
    arms = {
        "hive": partial(with_hive, path, given),
        "hive, effort low": partial(with_hive, path, given, effort="low"),
        "Instructor": partial(with_instructor, path, given, Reasoned),
    }
    if not next(TaskSet(given.tasks, 1).tasks()).tests:
        arms["Instructor, the number alone"] = partial(with_instructor, path, given, Bare)
    run(arms, given)


if __name__ == "__main__":
    main()
