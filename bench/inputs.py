"""What documents and images do for a model's answers."""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hive
from bench.common import Count, Limit, Model, hardware, rate, timed
from bench.tasks import Row, rows_of
from hive.core.records import Passage

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw

QUESTIONS = Path(__file__).with_name("docs-questions.jsonl")
MOST_TOKENS = 64  # so that copying out the passages does not count as an answer
COLOURS = ("red", "green", "blue", "yellow", "purple", "orange")


def has_line(row: Row, passages: Sequence[Passage]) -> bool:
    return any(p.file == row["file"] and p.lines[0] <= row["line"] <= p.lines[1] for p in passages)


def says(accepted: Sequence[str], text: str) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE) for words in accepted)


def recall(folder: Path, rows: list[Row]) -> None:
    from hive.retrieval import KEPT, RETRIEVED, Documents

    prompts = [row["prompt"] for row in rows]
    opening, library = timed(Documents, folder, None, lambda *_: None)
    searching, shown = timed(list, map(library.passages, prompts))
    print(f"{opening:.1f} s to open, {searching / len(rows):.2f} s a question")
    by_words = list(map(library.retrieved, prompts))
    reranked = list(map(library.reranked, prompts, by_words))
    for name, ranking, counts in (
        ("words", by_words, (1, KEPT, RETRIEVED)),
        ("reranked", reranked, (1, KEPT)),
    ):
        for count in counts:
            first = [[passage for _, passage in found[:count]] for found in ranking]
            print(f"{name}, first {count}: {rate(list(map(has_line, rows, first)))}")
    print(
        f"shown, {sum(map(len, shown)) / len(rows):.1f} on average: {rate(list(map(has_line, rows, shown)))}"
    )


def accuracy(model: str, folder: Path, rows: list[Row]) -> None:
    tasks = [hive.Task(row["prompt"], max_tokens=MOST_TOKENS, extend=False) for row in rows]
    for name, docs in (("without", None), ("with", folder)):
        with hive.Hive(model, docs=docs) as h:
            seconds, results = timed(list, h.map(tasks))
        drafts = [result.attempts[-1] for result in results]
        right = [says(row["accept"], attempt.text) for row, attempt in zip(rows, drafts, strict=True)]
        cut = sum(attempt.draft.truncated for attempt in drafts)
        print(f"{name} documents: {rate(right)}, {cut} cut off, {seconds / len(rows):.1f} s a question")


def documents(
    folder: Path,
    model: Annotated[str | None, Option("-m", "--model", help="Measure its accuracy, not recall.")] = None,
    tuning: Annotated[
        bool, Option("--tuning", help="Use the 40 tuning questions, not the other 80.")
    ] = False,
    limit: Limit = None,
) -> None:
    """Recall and accuracy with --docs.

    FOLDER holds the sources of Python 3.11.2's library reference, as Debian's python3.11-doc has them in
    html/_sources/library. The questions, and the line and words that answer each, are model-labelled.
    """
    rows = [row for row in rows_of(QUESTIONS) if (row["split"] == "tuning") == tuning][:limit]
    print(hardware())
    if model:
        accuracy(model, folder, rows)
    else:
        recall(folder, rows)


def receipt(chance: Random, pen: "ImageDraw") -> tuple[str, str]:
    item, tax = chance.randint(100, 4000), chance.randint(10, 400)
    lines = f"Item: {item}\nTax: {tax}\nTotal: {item + tax}"
    pen.text((chance.randint(20, 150), chance.randint(20, 150)), lines, "black", font_size=36)
    return "What is the total?", str(item + tax)


def shapes(chance: Random, pen: "ImageDraw") -> tuple[str, str]:
    colours, (first, second) = chance.sample(COLOURS, 2), chance.sample([40, 280], 2)
    pen.ellipse((first, 100, first + 150, 250), colours[0])
    pen.rectangle((second, 100, second + 150, 250), colours[1])
    return "What colour is the circle? Answer in one word.", colours[0]


def drawn(draw: Callable[[Random, "ImageDraw"], tuple[str, str]], chance: Random) -> tuple[hive.Task, str]:
    from PIL import Image, ImageDraw

    image, file = Image.new("RGB", (480, 360), "white"), io.BytesIO()
    question, key = draw(chance, ImageDraw.Draw(image))
    image.save(file, "PNG")
    return hive.Task(question, image=file.getvalue(), max_tokens=24), key


def images(model: Model = "hf:HuggingFaceTB/SmolVLM-256M-Instruct", count: Count = 12, seed: int = 0) -> None:
    """A vision model on seeded images.

    Without its image, each question shows what guessing gets.
    """
    chance = Random(seed)
    print(hardware())
    with hive.Hive(model) as h:
        for draw in (receipt, shapes):
            tasks, keys = zip(*(drawn(draw, chance) for _ in range(count)), strict=True)
            for name, asked in (("shown", tasks), ("not shown", [replace(task, image=()) for task in tasks])):
                seconds, results = timed(list, h.map(asked))
                right = [says([key], result.answer or "") for key, result in zip(keys, results, strict=True)]
                print(f"{draw.__name__}, {name}: {rate(right)}, {seconds / count:.1f} s each", flush=True)
