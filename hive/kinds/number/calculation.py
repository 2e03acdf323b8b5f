"""A short word problem, answered by one expression that the model writes and hive works out.

It takes ten tokens, and the model does no arithmetic. Nothing here can tell that the expression is the
right one, so only its confidence decides whether it is served.
"""

import re
from dataclasses import replace

from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.messages import shown
from hive.checks.arithmetic.notation import NUMBER
from hive.core.records import Draft, Finding, Request, Splice

MOST_CHARACTERS, MOST_NUMBERS, MOST_TOKENS = 400, 5, 24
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


class Calculation:
    always_suffices = False

    def __init__(self, question: str) -> None:
        self._question = " ".join(question.split())

    @classmethod
    def of(cls, question: str) -> "Calculation | None":
        """None where one is unlikely to repay its time. Such a problem is answered at length."""
        if len(question) > MOST_CHARACTERS or UNSUITED.search(question):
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
