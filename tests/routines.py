"""Examples for routines, and a quick encoder that knows only which words a text has."""

import csv
import random
import re
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import scripted_model

from hive.offline import learn
from hive.offline.routines import card

TICKETS = Path(__file__).parents[1] / "examples/tickets.csv"
TOPICS = {
    "billing": "invoice charge payment card tax receipt",
    "delivery": "parcel courier tracking van depot late",
    "account": "password login email profile locked code",
}
NAMES = ["Ann Lee", "Bo", "Carla Diaz", "Dev Rao", "Eve", "Finn Berg", "Gus", "Hana Ito", "Ivo", "Jo March"]


class Words:
    """Stands in for `Embedder`."""

    width, embedded = 256, 0

    def __init__(self, spec, *_):
        self.fingerprint = replace(scripted_model(str(spec)), width=self.width)
        self.model = SimpleNamespace(
            spec=str(spec),
            describe=lambda: {"spec": str(spec), "architecture": "words", "type": "none", "sha256": "0" * 64},
        )

    def capacity(self, window=None, windows=1):
        return (window or 256) * windows

    def lengths(self, texts, most):
        return np.array([min(len(text.split()), most + 1) for text in texts])

    def embed(self, texts, window=None, windows=1):
        Words.embedded += len(texts)
        texts = [" ".join(text.split()[: self.capacity(window, windows)]) for text in texts]
        vectors = np.full((len(texts), self.width), 1e-3, np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"[a-z]+|\d+", text.lower()):
                vector[zlib.crc32(word.encode()) % self.width] += 0.2 if word.isdigit() else 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def use_words(patch):
    for module in ("hive.offline.routines.learning", "hive.routine.opening"):
        patch.setattr(f"{module}.Embedder", Words)
    patch.setattr(card, "chart", lambda _: "<svg/>")  # matplotlib is slow, and one test has the real one


def learnt_with_words(tmp_path_factory, rows, precision):
    """The folder and the report, for a fixture that outlasts `monkeypatch`."""
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        folder = tmp_path_factory.mktemp("routine")
        return folder, learn(rows, folder, precision)


def tickets(n, seed=0, vague=0.0):
    """A `vague` share has words of every topic, so that only its number tells its label.

    Numbers have one length, or n-grams would tell one seed's rows from another's.
    """
    draw, rows = random.Random(seed), []
    for number in range(seed * 10**5, seed * 10**5 + n):
        label = label_of(number)
        pools = list(TOPICS) if draw.random() < vague else [label] * 3
        words = [draw.choice(TOPICS[topic].split()) for topic in pools]
        rows.append({"text": f"please help with my {' '.join(words)} ticket {number:07}", "label": label})
    return rows


def label_of(number):
    return list(TOPICS)[zlib.crc32(str(number).encode()) % 3]


def orders(n, seed=0):
    draw, rows = random.Random(seed), []
    for number in range(n):
        name, total = draw.choice(NAMES), draw.randrange(100_000, 999_999) / 100
        day, month, is_urgent = draw.randint(1, 28), draw.randint(1, 12), draw.random() < 0.5
        code = f"#{draw.randrange(100, 999)}" if number % 3 else None
        text = f"Order for <{name}> on {day:02}/{month:02}/2024"
        text += f" with code {code}" * bool(code) + f": ${total:,.2f}"
        key = {"buyer": {"name": name.upper()}, "day": f"2024-{month:02}-{day:02}", "code": code}
        key |= {"total": total, "urgent": is_urgent}
        rows.append({"text": text + " hurry quick now" * is_urgent, "expect": key})
    return rows


def write_table(path, rows, separator=",", top=""):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        file.write(top)
        table = csv.DictWriter(file, list(rows[0]), delimiter=separator)
        table.writeheader()
        table.writerows(rows)
    return path


def read_table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def folder_text(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir()).decode(errors="replace")
