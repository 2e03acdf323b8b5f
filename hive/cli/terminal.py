"""The human gate at a terminal: one case at a time, in full the first time and briefly afterwards."""

import asyncio
import os
import sys
import termios
import textwrap

from hive.cascade.human import Case
from hive.cli.output import say
from hive.core.errors import brief
from hive.core.kind import kind_of
from hive.core.records import Decision
from hive.runs.reports import question_of

CHOICES = {
    "again": ("s", "solve again", "run the ladder once more, with fresh samples"),
    "keep": ("k", "keep", "serve this draft as it is; its findings stay on the record"),
    "answer": ("t", "type", "type the answer yourself; it is checked like any other"),
    "api": ("a", "api", "send the task to the endpoint named with --api"),
    "skip": ("n", "next", "leave it unsettled"),
}


class Terminal:
    def __init__(self) -> None:
        self._lock, self._explained = asyncio.Lock(), False
        if not _has_terminal():
            say("There is no terminal, so no one will be asked.")

    async def __call__(self, case: Case) -> Decision:
        if not _has_terminal():
            return Decision("skip", "there is no terminal")
        async with self._lock:
            try:
                return await self._ask(case)
            except EOFError:
                return Decision("skip")
            except asyncio.CancelledError:
                termios.tcflush(sys.stdin, termios.TCIFLUSH)  # half an answer must not go to the next case
                say("\nNo answer in time.")
                raise

    async def _ask(self, case: Case) -> Decision:
        if not case.findings:  # a question, with no draft to decide on
            say(f"\n{brief(case.task.question, 2000)}")
            return Decision("answer", await _line("answer> "))
        offered = {action: CHOICES[action] for action in (*case.choices, "skip")}
        say(_briefly(case) if self._explained else _in_full(case, offered))
        self._explained = True
        actions = {word: action for action, (key, name, _) in offered.items() for word in (key, name, action)}
        prompt = f"{', '.join(f'[{key}]{name[1:]}' for key, name, _ in offered.values())}, [?]> "
        while (action := actions.get(typed := (await _line(prompt)).strip().lower())) is None:
            if typed == "?":
                say(_in_full(case, offered))
        return Decision(action, await _answer(case) if action == "answer" else "")


def _in_full(case: Case, offered: dict[str, tuple[str, str, str]]) -> str:
    sections = {
        f"Task {case.task.id} is still flagged after the last tier": question_of(case.task),
        "The draft": brief(case.draft, 4000),
        "What was found": "\n".join(finding.message for finding in case.findings),
        "You can": "\n".join(f"{key}  {about}" for key, _, about in offered.values()),
    }
    return "".join(f"\n{title}:\n{textwrap.indent(text, '  ')}\n" for title, text in sections.items())


def _briefly(case: Case) -> str:
    """With the draft, since `keep` serves it."""
    parts = (question_of(case.task), 60), (case.draft, 60), (case.findings[-1].message, 120)
    return f"Task {case.task.id}: " + " | ".join(brief(" ".join(text.split()), most) for text, most in parts)


async def _answer(case: Case) -> str:
    if not kind_of(case.task).is_block:
        return await _line("answer> ")
    lines = [await _line("Type it, and end with a line that has only a full stop.\n")]
    while lines[-1].strip() != ".":
        lines.append(await _line(""))
    return "\n".join(lines[:-1])


async def _line(prompt: str) -> str:
    """Unlike `input`, this can be given up on."""
    sys.stderr.write(prompt)
    sys.stderr.flush()
    loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    if not (typed := os.read(descriptor, 1 << 16)):
        raise EOFError
    return typed.decode(errors="replace").removesuffix("\n")


def _has_terminal() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()  # reading would suspend a background job
    except OSError:  # it is not the controlling terminal, so there are no jobs
        return True
