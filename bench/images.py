"""A vision model through hive, on seeded images whose contents are known.

    python bench/images.py [-m SPEC] [-n 12] [--seed 0]

Without its image, each question shows what guessing gets.
"""

import argparse
import io
import re
import time
from dataclasses import replace
from random import Random

from common import hardware, rate
from PIL import Image, ImageDraw, ImageFont

import hive
from hive.cascade.loop import SEEING_MODEL

COLOURS = ("red", "green", "blue", "yellow", "purple", "orange")


def receipt(random, pen):
    item, tax = random.randint(100, 4000), random.randint(10, 400)
    lines = f"Item: {item}\nTax: {tax}\nTotal: {item + tax}"
    pen.text((random.randint(20, 150), random.randint(20, 150)), lines, "black", ImageFont.load_default(36))
    return "What is the total?", str(item + tax)


def shapes(random, pen):
    colours, (first, second) = random.sample(COLOURS, 2), random.sample([40, 280], 2)
    pen.ellipse((first, 100, first + 150, 250), colours[0])
    pen.rectangle((second, 100, second + 150, 250), colours[1])
    return "What colour is the circle? Answer in one word.", colours[0]


def drawn(draw, random):
    image, file = Image.new("RGB", (480, 360), "white"), io.BytesIO()
    question, key = draw(random, ImageDraw.Draw(image))
    image.save(file, "PNG")
    return hive.Task(question, image=file.getvalue(), max_tokens=24), key


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", default=SEEING_MODEL)
    parser.add_argument("-n", type=int, default=12, help="Images of each sort.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random = Random(arguments.seed)
    print(hardware())
    with hive.Hive(arguments.model) as h:
        for draw in (receipt, shapes):
            tasks, keys = zip(*(drawn(draw, random) for _ in range(arguments.n)), strict=True)
            for name, asked in (("shown", tasks), ("not shown", [replace(one, image=()) for one in tasks])):
                start = time.perf_counter()
                said = [re.findall(r"\w+", (result.answer or "").lower()) for result in h.map(asked)]
                right = [key in words for key, words in zip(keys, said, strict=True)]
                seconds = (time.perf_counter() - start) / len(asked)
                print(f"{draw.__name__}, {name}: {rate(right)}, {seconds:.1f} s each", flush=True)


if __name__ == "__main__":
    main()
