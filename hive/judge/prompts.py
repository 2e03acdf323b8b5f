"""The prompts that put an answer before a judge. Its state is read at their last token."""

import json
import re
from dataclasses import dataclass

from hive.core.records import Layer, Message, Request

PLACEHOLDER = re.compile(r"\{(question|answer)(_json)?\}")


@dataclass(frozen=True)
class JudgePrompt:
    """`template` is plain text or messages, with {question} and {answer}; add _json to have one quoted."""

    template: str | list[Message]
    follows: bool = False  # it comes after the draft's own conversation, whose KV the writer still holds
    opening: str = ""  # of the judge's reply
    yes: str = "Yes"
    no: str = "No"
    depths: tuple[float, ...] = (0.5, 0.625, 0.75, 0.875)  # the layers that are collected by default

    def request(self, asked: list[Message], question: str, answer: str, layers: tuple[Layer, ...]) -> Request:
        def value(found: re.Match[str]) -> str:
            text = question if found[1] == "question" else answer
            return json.dumps(text, ensure_ascii=False) if found[2] else text

        if isinstance(self.template, str):
            return Request(PLACEHOLDER.sub(value, self.template), layers=layers)
        before = [*asked, {"role": "assistant", "content": answer}] if self.follows else []
        filled = [
            {**message, "content": PLACEHOLDER.sub(value, message["content"])} for message in self.template
        ]
        return Request(before + filled, layers=layers, opening=self.opening)

    def layers(self, n_layers: int) -> tuple[Layer, ...]:
        return tuple(dict.fromkeys(layer_at(depth, n_layers) for depth in self.depths))


def layer_at(depth: float, n_layers: int) -> Layer:
    return "final" if depth == 1 else max(int(depth * n_layers) - 1, 0)


SUFFIX = JudgePrompt([{"role": "user", "content": "Is your answer correct? Reply Yes or No."}], follows=True)

# It follows a request that offers tools. The reply is only a baseline, for the judge of whether one fits.
CAN_A_TOOL = "Before you answer: can one of the tools do this? Reply Yes or No."

# Intern-Decision was trained on this wording, so it is a format, to be kept to the letter.
INTERN_NAME, INTERN_MODEL = "intern-0.8b", "hf:bombdefuser-124/Intern-Decision-0.8B-GGUF"
INTERN = JudgePrompt(
    [
        {
            "role": "system",
            "content": "You are a careful decision assistant. Use the state and decision schema in the user "
            "message to make the requested decisions. For every field, choose exactly one answer symbol "
            "(e.g. A, B, C, ...) from its listed options and return one valid JSON object mapping each field "
            "name to its chosen symbol. Use the field names and symbols exactly as given. Do not include "
            "explanations, Markdown, or extra text.",
        },
        {
            "role": "user",
            "content": "Return one answer for every field using the supplied answer symbols.\n\n## State\n"
            '{\n  "task": {question_json},\n  "candidate_answer": {answer_json}\n}\n## Decision schema\n'
            "verdict: The candidate answer is correct and complete for the task.\n"
            "    A = no: incorrect, incomplete, or contradictory\n    B = yes: correct and complete",
        },
    ],
    opening='{\n    "verdict": "',  # the next token would be the <decision> marker
    yes="B",
    no="A",
    depths=(0.5, 0.75, 1),
)

PROMPTS = {"suffix": SUFFIX, "intern": INTERN}
