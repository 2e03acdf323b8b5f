"""Tells when two prompts ask the same: they differ only in spacing, sentence case or closing punctuation.

Where a difference could matter it is kept, since a miss costs one draft and a false hit is a wrong answer.
"""

import re

MOST_CHARACTERS = 20_000  # a longer prompt must match exactly
CODE = re.compile(r"```|\n[ \t]+\S|(?:#|//)[^\n#/]*+\n")  # in which spacing has a meaning
WRAP = re.compile(r"(?<=[^\W\d]{2}|.[.,:?!])[ \t]*+\n+(?=[^\W\d]{2}|[AaI] )")  # a line break within prose
# Not the dots of 0.3... or `git add .`, nor the factorial of 5! or n!
CLOSING = re.compile(r"(?:(?<![.\s])\.|(?<=[^\W\d]{2}) ?[!?]{1,9}| ?\?{1,9}|[。？！])\Z")
TOKEN = re.compile(
    r"""
    "[^"]*" | `[^`]*` | “[^“”]*” | (?<!\w)'(?:[^']|\b'\b)*+'  # what is quoted stays as it is
    | (?<=[\w)]\ )-(?=\w)\w+  # the -2 of `3 -2` may be a number of its own
    | (?:(?<!\S)\.)? \w+ (?:(?:['’] | (?<!\d)\. | (?<=\d)[.,:](?=\d))\w+)*  # .5, 1,000.5, os.path, don't
    | \+\+ | -[->] | [*/<>=!&|.:]+ | \S | \n
    """,
    re.VERBOSE,
)
ENDS = (".", "?", "!")
WORD = re.compile(r"[^\W\d_]+(?:['’][a-z]+)?")
SHORT_WORDS = {"a", "an", "am", "as", "at", "be", "by", "do", "go", "he", "hi", "i", "if", "in", "is", "it"}
SHORT_WORDS |= {"me", "my", "no", "of", "on", "or", "so", "to", "up", "we"}  # unlike Mb, which is not mb


def gist(prompt: str) -> list[str]:
    text = "\n".join(line.rstrip() for line in prompt.strip().replace("\r\n", "\n").split("\n"))
    if len(text) > MOST_CHARACTERS or CODE.search(text):
        return [text]
    text = re.sub(r"(?<=\w)[ \t]+(?=-)", " ", CLOSING.sub("", WRAP.sub(" ", text)))
    found = list(TOKEN.finditer(text))
    starts = {n for n in range(len(found)) if n == 0 or found[n - 1][0] in ENDS}
    names = {one[0] for n, one in enumerate(found) if n not in starts} - {"I"}  # capitals of no sentence
    return [
        one[0].lower() if n in starts and one[0] not in names and _is_plain(one) else one[0]
        for n, one in enumerate(found)
    ]


def _is_plain(token: re.Match[str]) -> bool:
    """Whether it is a word whose capital can only be the sentence's, unlike `US`, `X = 3` or `Foo(3)`."""
    word, after = token[0], token.string[token.end() : token.end() + 20]
    is_word = bool(WORD.fullmatch(word)) and word[1:] == word[1:].lower()
    return is_word and (len(word) > 2 or word.lower() in SHORT_WORDS) and not re.match(r"[(\[]|\s*=", after)
