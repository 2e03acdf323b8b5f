"""An answer that is one number.

The last frame holds it. A reply with no frame must close on a bare number, or show its working.
Anything else is unclear, and has no value.
"""

import re
from dataclasses import replace
from typing import Any

from hive.checks.arithmetic import shown
from hive.checks.arithmetic.equations import NOTE
from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.notation import NUMBER
from hive.core.kind import Found, Shortcut
from hive.core.records import Draft, Finding, Request, Splice
from hive.core.task import Task
from hive.kinds.numerals import Value, number_in, numerals
from hive.kinds.statements import Statement, statements, with_final_answer
from hive.kinds.worked import Worked

ACCOUNTING = re.compile(r"\(\W?[\d.,]+\)|\W?[\d.,]+-")  # (3) and 3- may be how an accountant writes -3

MOST_WORDS = 3  # beside a bare number

DIGIT = re.compile(r"[\d¼-¾⅐-⅞]")
EQUALS = re.compile(r"[=≈]|\\approx")
OPENS_WITH_NUMBER = re.compile(rf"(?:[\W_]|\\[a-z]++|negative|minus)*?(?:[A-Za-z] ?=\W*+)?{DIGIT.pattern}")
PLACEHOLDER = re.compile(r"\W*+number\W*+")  # hive's instruction, copied out
WORD = re.compile(r"(?<![\w\\])[A-Za-z]{2,}+")
ASIDE = re.compile(r"(?<=[\w$*%]) \((?!-[\d.]++\))[^()]*+\)(?! ?[-+*/×=])")  # 81 (9 rows of 9)
# "It is 42!" is exclaimed, and "$5!$" is a factorial. A bare, small "5!" may be either.
EXCLAIMED = re.compile(r"(?<=[\d*])!++(?=[\s*]*+(?:\Z|[^\W\d])|\W*+\Z)")
FACTORIAL = re.compile(r"\d!\s*+(?:\$|\\[)\]])|[*/×+^-] ?\d++!")
FACTORIAL_OR_NOT = re.compile(r"[\s*]*+(?:[3-9]|1\d|20)![\s*.]*+")
BOLD = re.compile(r"(?<=\w )\*\*(\W?\d[^*]{0,40})\*\*")
DOZENS = re.compile(r"(?<![\w.,/])(\d[\d.,]*+) dozens?\b")
SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z])|\n")

MOST_QUESTION, MOST_NUMBERS = 400, 5  # characters and numbers, in a problem that is tried as a calculation
MOST_TOKENS = 24
NUMBERS = re.compile(NUMBER)
# A story with a number in it, and then the question.
STORY = re.compile(r"\d.*[.,!] [^.]*\bhow [a-z]", re.IGNORECASE)
# Algebra, and requests for more than a number.
UNSUITED = re.compile(r"[\\^=]|\b(?:explain|why|show (?:your|the)|step by step)\b", re.IGNORECASE)
EXAMPLES = """\
Problem: A gardener plants 6 equal rows of tulips. She has 84 tulips and 3 spades. \
How many tulips are in each row?
Solution: 84 / 6

Problem: Ravi has 16 marbles. Ines has 5 more marbles than Ravi. How many marbles do they have together?
Solution: 16 + (16 + 5)

Problem: Mina had some stamps. She gave 15 to her cousin and now has 32. \
How many stamps did she have at first?
Solution: 32 + 15

Problem: A farm has 14 goats, 25 hens and 8 ducks. How many hens and ducks does it have?
Solution: 25 + 8

Problem: Lena buys 4 notebooks at $3 each, and pays with a $20 note. How much change does she get?
Solution: 20 - 4 * 3

Problem: A ferry has 4 decks. It makes 9 trips a day and carries 35 cars on each trip. \
How many cars does it carry in a day?
Solution: 9 * 35

Problem: Some people were in a hall. 12 more came in, and now there are 41. \
How many were in the hall at the start?
Solution: 41 - 12

Problem: A tank held 70 litres. Omar drained 26 litres and then poured in 11. \
How many litres are in the tank now?
Solution: 70 - 26 + 11

Problem: A choir has 53 singers. 5 stay at home, and the rest travel in vans that seat 8 each. \
How many vans do they need?
Solution: (53 - 5) / 8

Problem: A library lent 19 novels and 7 atlases on Monday, and 48 novels on Tuesday. \
How many more novels did it lend on Tuesday than on Monday?
Solution: 48 - 19

"""


class Number(Worked):
    name = "number"
    instruction = "Solve the problem, showing your work. End your answer with 'Final answer: <number>'."
    asked_for = "final answer"
    ignores_typing = True

    def shortcut(self, task: Task) -> Shortcut | None:
        return None if self.is_asked_for(task) else Calculation.of(task.question)

    def find(self, reply: str, task: Task) -> Found | None:
        return with_final_answer(reply, _find_number(reply, task.question))

    def as_value(self, written: Any) -> float | None:
        """Such as `$1,250` or `18 eggs`. `1,5` is ambiguous, and is not guessed at."""
        return None if ACCOUNTING.fullmatch(str(written).strip()) else number_in(str(written))


def _find_number(reply: str, question: str = "") -> tuple[int | float, bool] | None:
    """The number, and whether it follows "Final answer"."""
    if deciding := _deciding_frames(reply):
        value = _only({_stated(statement, reply, question) for statement in deciding})
    else:
        value = unframed_number(reply, question)
    return None if value is None else (value, bool(deciding) and deciding[0].is_final)


def unframed_number(reply: str, question: str) -> Value:
    """The value of a reply that has no frame."""
    if _is_bare(last_line := reply.rpartition("\n")[2]):
        return _only(_values(last_line, question))
    if not EQUALS.search(reply := NOTE.sub("", reply)):
        return None
    sentences = (one for one in reversed(SENTENCE_END.split(reply)) if not one.endswith("?"))
    return _in_sentence(next(filter(DIGIT.search, sentences), ""), reply, question)


def _is_bare(line: str) -> bool:
    """A number and perhaps its unit, as in "18 miles per hour", and not a title such as "404 Not Found"."""
    words = WORD.findall(line)
    is_unit = len(words) <= MOST_WORDS and not any(map(str.istitle, words))
    return is_unit and bool(OPENS_WITH_NUMBER.match(line))


def _deciding_frames(reply: str) -> list[Statement]:
    """The last frame that hive asks for, and any after it, which may be corrections. Or else the last."""
    later: list[Statement] = []
    for statement in statements(reply):
        if PLACEHOLDER.fullmatch(statement.text) or _leads_into_working(statement, reply):
            continue
        if _is_asked_for(statement):
            return [statement, *(remark for remark in later if DIGIT.search(remark.text))]
        later.append(statement)
    return later[:1]


def _is_asked_for(statement: Statement) -> bool:
    """A box, or a "Final answer" that is more than a turn of phrase."""
    if statement.is_final and statement.is_in_passing:
        return bool(OPENS_WITH_NUMBER.match(statement.text))
    return statement.is_final or not statement.marker


def _leads_into_working(statement: Statement, reply: str) -> bool:
    if not statement.marker or OPENS_WITH_NUMBER.match(statement.text):
        return False
    working = EQUALS if statement.is_final else DIGIT
    return bool(working.search(reply, statement.start + len(statement.text)))


def _stated(statement: Statement, reply: str, question: str) -> Value:
    text = statement.text
    if not statement.marker:
        return _only(_values(f"$ {text}$", question))  # a box holds a formula, so 4! is a factorial
    if not OPENS_WITH_NUMBER.match(text):
        return _in_sentence(text, reply[: statement.start] + text, question)
    if FACTORIAL_OR_NOT.fullmatch(text) and not statement.is_in_passing:
        return None
    return _only(_values(text, question))


def _in_sentence(sentence: str, working: str, question: str) -> Value:
    """Its one number, or its bold one; or the working's last result, if the others are the question's."""
    values = _values(sentence, question)
    values = values & set(map(number_in, BOLD.findall(sentence))) or values
    if len(values) < 2 or not EQUALS.search(working):
        return _only(values)
    result = next(numerals(EQUALS.split(working)[-1].strip().partition("\n")[0]), None)
    given = {value for line in question.splitlines() for value in numerals(line)} - {None}
    return result if result in values and values - {result} <= given else None


def _values(text: str, question: str) -> set[Value]:
    """Without what comes before an `=`, or is an aside."""
    text = EQUALS.split(ASIDE.sub("", text))[-1]
    if not FACTORIAL.search(text):
        text = EXCLAIMED.sub(".", text)
    if "dozen" in question and DOZENS.search(text):  # it may ask for dozens, or for things
        return {None}
    return set(numerals(DOZENS.sub(r"\1*12", text)))


def _only(values: set[Value]) -> Value:
    return next(iter(values)) if len(values) == 1 else None


class Calculation:
    """A short word problem, answered by one expression that the model writes and hive works out.

    It takes ten tokens, and the model does no arithmetic. Nothing here can tell that the expression is the
    right one, so only its confidence decides whether it is served.
    """

    always_suffices = False

    def __init__(self, question: str) -> None:
        self._question = " ".join(question.split())

    @classmethod
    def of(cls, question: str) -> "Calculation | None":
        """None where one is unlikely to repay its time. Such a problem is answered at length."""
        if len(question) > MOST_QUESTION or UNSUITED.search(question):
            return None
        calculation = cls(question)
        is_story = STORY.search(calculation._question)
        return calculation if is_story and 2 <= len(NUMBERS.findall(question)) <= MOST_NUMBERS else None

    def request(self, plain: Request) -> Request:
        prompt = f"{EXAMPLES}Problem: {self._question}\nSolution:"
        budget = min(plain.max_tokens, MOST_TOKENS)
        return replace(plain, prompt=prompt, max_tokens=budget, until=lambda line: True)

    def finish(self, draft: Draft) -> tuple[Draft, list[Finding]]:
        written, _, claimed = (part.strip() for part in draft.text.partition("\n")[0].partition("="))
        read = Expression(written := written.rstrip("."), 0)
        if draft.truncated or not (read.readable and read.operators and read.stop == len(written)):
            return draft, [Finding("calculation", "no calculation was found")]
        text = f"{written} = {shown(read.value)}"
        splice = Splice((len(written) + len(" = "), len(text)), claimed)
        return replace(draft, text=text, splices=(splice,)), []
