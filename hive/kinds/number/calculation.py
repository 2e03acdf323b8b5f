"""A short word problem, answered by one expression that the model writes and hive works out.

A small model picks the right operation more often in ten tokens than in a page of prose, and this way
it does no arithmetic. Nothing here can tell that the expression is the right one.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from hive.checks.arithmetic.expression import Expression, decimal
from hive.checks.arithmetic.notation import NUMBER, any_word
from hive.checks.arithmetic.wording import shown
from hive.core.records import Draft, Finding, Request, Splice

MOST_CHARACTERS, MOST_NUMBERS, MOST_TOKENS = 400, 5, 20
NUMBERS = re.compile(NUMBER)
# A story with a number in it, and then the question.
STORY = re.compile(r"\d.*[.,!] [^.]*\bhow [a-z]", re.IGNORECASE)
# Numbers that are not plain digits, and requests for more than a number.
UNSUITED = re.compile(
    r"[%\\^=]|\d[/:]\d|\b(?:explain|why|show (?:your|the)|step by step)\b|\b"
    + any_word(
        "two three four five six seven eight nine ten twelve twenty hundred thousand million dozens? "
        "half twice thrice doubled? tripled? thirds (?:a|one).third quarters? percent(?:age)?"
    ),
    re.IGNORECASE,
)
COUNT = re.compile(r"\bhow many\b", re.IGNORECASE)
# Two units of one measure call for a number that the problem does not give, such as a week's 7 days.
MEASURES = [
    "seconds minute hour day week month year",
    "inch foot feet yard mile",
    "millimetre millimeter centimetre centimeter cm metre meter kilometre kilometer km",
    "ounce pound ton gram kilogram kg",
    "millilitre milliliter ml litre liter pint quart gallon",
    "cent dollar",
]
UNITS = [re.compile(rf"\b({'|'.join(units.split())})(?:e?s)?\b") for units in MEASURES]
EXAMPLES = """\
Problem: A library lent 19 novels and 7 atlases on Monday, and 48 novels on Tuesday. \
How many more novels did it lend on Tuesday than on Monday?
Solution: 48 - 19

Problem: A gardener plants 6 equal rows of tulips. She has 84 tulips and 3 spades. \
How many tulips are in each row?
Solution: 84 / 6

Problem: Mina had some stamps. She gave 15 to her cousin and now has 32. \
How many stamps did she have at first?
Solution: 32 + 15

Problem: A farm has 14 goats, 25 hens and 8 ducks. How many hens and ducks does it have?
Solution: 25 + 8

Problem: A ferry has 4 decks. It makes 9 trips a day and carries 35 cars on each trip. \
How many cars does it carry in a day?
Solution: 9 * 35

Problem: Some people were in a hall. 12 more came in, and now there are 41. \
How many were in the hall at the start?
Solution: 41 - 12

Problem: A tank held 70 litres. Omar drained 26 litres and then poured in 11. \
How many litres are in the tank now?
Solution: 70 - 26 + 11

Problem: Ines had 30 blue beads and 22 white beads. She used 5 white beads and 13 blue beads. \
How many blue beads are left?
Solution: 30 - 13

Problem: A choir has 53 singers. 5 stay at home, and the rest travel in vans that seat 8 each. \
How many vans do they need?
Solution: (53 - 5) / 8

Problem: Ravi ran 16 laps, swam 10 lengths and then ran 27 laps. \
How many more laps did he run after the swim than before it?
Solution: 27 - 16

"""


class Calculation:
    always_suffices = False

    def __init__(self, question: str) -> None:
        self._question = " ".join(question.split())
        self._given = Counter(map(decimal, NUMBERS.findall(self._question)))

    @classmethod
    def of(cls, question: str) -> "Calculation | None":
        if len(question) > MOST_CHARACTERS or UNSUITED.search(question):
            return None
        if any(len(set(units.findall(question.lower()))) > 1 for units in UNITS):
            return None
        one = cls(question)
        return one if STORY.search(one._question) and 2 <= one._given.total() <= MOST_NUMBERS else None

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
        faults = [Finding("calculation", f"{written} {fault}") for fault in self._faults(read)]
        return replace(draft, text=text, splices=(splice,)), faults

    def _faults(self, read: Expression) -> Iterator[str]:
        """From a small model, such calculations are almost never right."""
        if not Counter(decimal(n) for n in read.numbers if NUMBERS.fullmatch(n)) <= self._given:
            yield "uses a number that the problem does not give, or uses one twice"
        if read.value < 0:
            yield "is below zero"
        counts = COUNT.search(self._question) and all(number.denominator == 1 for number in self._given)
        if counts and read.value.denominator > 1:
            yield "is not whole, though the problem asks how many"
