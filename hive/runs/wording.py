"""Tells when two prompts ask the same: they differ only in spacing, sentence case or closing punctuation.

Where a difference could matter it is kept, since a miss costs one draft and a false hit is a wrong answer.
"""

import re

VERBATIM = re.compile(r"```|\n[ \t]+\S")  # code, in which spacing has a meaning
TOKEN = re.compile(
    r"""
    "[^"]*" | `[^`]*` | “[^“”]*” | (?<!\w)'(?:[^']|\b'\b)*+'  # what is quoted stays as it is
    | (?:(?<!\S)[-+−.])? \w+ (?:(?:[.'’]|(?<=\d)[,:](?=\d))\w+)*  # -3, 1,000.5, os.path, don't
    | [()\[\]{}] | [^\w\s()\[\]{}"`]+ | \S
    """,
    re.VERBOSE,
)
ENDS = (".", "?", "!")
MOST_CHARACTERS = 20_000  # a longer prompt must match exactly


def gist(prompt: str) -> list[str]:
    text = prompt.replace("\r\n", "\n").strip()
    if len(text) > MOST_CHARACTERS or VERBATIM.search(text):
        return [text]
    text = text.rstrip(".? \n")
    if re.search(
        r"(?:^|\s)[^\W\d]{2,}\s*\Z", (calm := text.rstrip("!.? \n"))[-50:]
    ):  # 5! and n! are factorials
        text = calm
    tokens = TOKEN.findall(text)
    starts = {n for n in range(len(tokens)) if n == 0 or tokens[n - 1] in ENDS}
    names = {token for n, token in enumerate(tokens) if n not in starts}  # a capital there is no sentence's
    for n in starts:
        word, following = tokens[n], tokens[n + 1] if n + 1 < len(tokens) else ","
        is_plain = word.isalpha() and word[1:] == word[1:].lower() and (len(word) > 1 or word in "AI")
        if is_plain and word not in names - {"I"} and (following[0].isalnum() or following == ","):
            tokens[n] = word.lower()
    return tokens
