"""hive's own answers for `verify --live` to read again, so that a judge's folder needs none of the user's."""

from hive.core.task import Task
from hive.offline.formats import Entry

# The question, its kind, an answer, and whether that is right
WRITTEN = (
    ("A jar holds 14 figs. I eat 5. How many are left?", "number", "14 - 5 = 9\nFinal answer: 9", True),
    ("Six boats carry 8 people each. How many people?", "number", "6 + 8 = 14\nFinal answer: 14", False),
    ("Which is a metal?\nA. oak\nB. tin", "choice", "B", True),
    ("Write square(n) in Python.", "code", "```python\ndef square(n):\n    return n * 2\n```", False),
    ("What do bees make?", "text", "They make honey and wax.", True),
    ("Which day follows Monday?", "text", "Friday follows Monday.", False),
)
OWN_ANSWERS = [
    Entry(Task(question, id=number, kind=kind), answer=answer, correct=correct)
    for number, (question, kind, answer, correct) in enumerate(WRITTEN, 1)
]

LAMP = {"name": "lamp_off", "description": "Turns the lamp off."}
OWN_REQUESTS = [
    Entry(Task(question, id=number, tools=[LAMP]), expect=[{"name": "lamp_off", "arguments": {}}] * fits)
    for number, (question, fits) in enumerate(
        [("Lights out, please.", True), ("What do bees make?", False)], 1
    )
]
