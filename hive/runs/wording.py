"""Tells when two prompts ask the same, though they are typed differently.

A miss costs one draft and a false hit is a wrong answer, so nearly every prompt must match exactly. Stored
keys are made from `gist`, so a change to what it returns loses them.
"""

import re

MOST_CHARACTERS = 20_000
LAYOUT = re.compile(
    r"""
    [^\S \xa0] | ``` | \|  # line breaks, code, and the cells of a table
    | /\s*+\w++\s*+/ | \s/\s*+[^\W\d] | [^\W\d]/\s  # 6/2 / 3 is not 6 / 2/3, and /tmp is not / tmp
    """,
    re.VERBOSE,
)
# The only words of a bare sum. A word that is not listed costs a miss, and never a false hit.
SUM_WORDS = re.compile(
    r"""what | what['’]s | is | how | much | calculate | compute | evaluate | solve | simplify | find | work
    | out | add | up | subtract | multiply | divide | round | plus | minus | times | multiplied | divided
    | over | mod | sum | product | average | mean | value | square | cube | squared | cubed | root | power
    | percent | half | sqrt | log | sin | cos | tan | the | of | by | and | to | from | for | if | please
    | [xyn]""",
    re.VERBOSE,
)
STORY = re.compile(r"(.*?)\b(?:how|what|find|calculate|compute|determine)\b(.*)")
QUANTITY = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|half|dozen)\b")
STOP_WORDS = re.compile(  # words that tie a question to no subject
    r"""many | much | more | left | remain | now | all | total | altogether | are | was | were | will | would
    | does | did | has | have | had | the | and | for | with | from | there | she | they""",
    re.VERBOSE,
)
# A story can still end in a question about its own typing.
ABOUT_TEXT = re.compile(
    r"""\b(?:
    words | char(?:acter)?s? | bytes | tokens | (?:white\ ?)?spaces | lines | names | arguments | strings?
    | punctuation | (?:question|exclamation)\ marks? | full\ stops? | capitals? | (?:upper|lower)[ -]?case
    | sentences | questions | symbols | text | phrase | len
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)
# Not the dots of 0.3... or `git add .`, nor the factorial of 5! or n!
CLOSING = re.compile(r"(?:(?<![.\s])\.|(?<=[^\W\d]{2}) ?[!?]{1,9}| ?\?{1,9}|[。？！])\Z")
TOKEN = re.compile(
    r"""
    "[^"]*" | `[^`]*` | “[^“”]*” | (?<!\w)'(?:[^']|\b'\b)*+'  # what is quoted stays as it is
    | (?<=[\w)]\ )-(?=\w)\w+  # the -2 of `3 -2` may be a number of its own
    | (?:(?<!\S)\.)? \w+ (?:(?:['’] | (?<!\d)\. | (?<=\d)[.,:](?=\d))\w+)*  # .5, 1,000.5, os.path, don't
    | \+\+ | -[->] | [*/<>=!&|.:]+ | \S
    """,
    re.VERBOSE,
)
ENDS = (".", "?", "!")
WORD = re.compile(r"[^\W\d_]+(?:['’][a-z]+)?")
SHORT_WORDS = {"a", "an", "am", "as", "at", "be", "by", "do", "go", "he", "hi", "i", "if", "in", "is", "it"}
SHORT_WORDS |= {"me", "my", "no", "of", "on", "or", "so", "to", "up", "we"}  # unlike Mb, which is not mb


def is_prose(prompt: str) -> bool:
    """Whether it is one line, whose spacing, sentence case and closing punctuation no number depends on.

    Only two shapes are known to be so: a bare sum, and a story that ends in a question about it.
    """
    line = prompt.strip(" \r\n")
    if len(line) > MOST_CHARACTERS or LAYOUT.search(line) or ABOUT_TEXT.search(line):
        return False
    text = " ".join(gist(line)).lower()  # so that all who share a key get the same verdict
    return _is_sum(text) or _is_story(text)


def _is_sum(text: str) -> bool:
    return bool(QUANTITY.search(text)) and all(map(SUM_WORDS.fullmatch, WORD.findall(text)))


def _is_story(text: str) -> bool:
    """Whether it is a story with a quantity, and then a last question that is about the story's subject."""
    if not (parts := STORY.match(text)):
        return False
    story, question = parts.groups()
    if not QUANTITY.search(story) or re.search(r" [.?!:]|[\"`“]| '", question):
        return False
    asked = _subjects(question)
    is_amount = question.startswith(" much")  # which is no count of anything typed
    return is_amount or not asked or not asked.isdisjoint(_subjects(story))


def _subjects(text: str) -> set[str]:
    """The stems of its content words, so that `fig` matches `figs`."""
    words = (word for word in WORD.findall(text) if len(word) > 2 or word == "it")
    return {word.removesuffix("s")[:4] for word in words if not STOP_WORDS.fullmatch(word)}


def gist(prose: str) -> list[str]:
    tokens = list(TOKEN.finditer(re.sub(r"(?<=\w) +(?=-)", " ", CLOSING.sub("", prose.strip()))))
    starts = {n for n in range(len(tokens)) if n == 0 or tokens[n - 1][0] in ENDS}
    names = {token[0] for n, token in enumerate(tokens) if n not in starts} - {"I"}  # found mid-sentence too
    return [
        token[0].lower() if n in starts and token[0] not in names and _is_plain(token) else token[0]
        for n, token in enumerate(tokens)
    ]


def _is_plain(token: re.Match[str]) -> bool:
    """Whether it is a word whose capital can only be the sentence's, unlike `US`, `X = 3` or `Foo(3)`."""
    word, after = token[0], token.string[token.end() : token.end() + 20]
    is_word = bool(WORD.fullmatch(word)) and word[1:] == word[1:].lower()
    return is_word and (len(word) > 2 or word.lower() in SHORT_WORDS) and not re.match(r"[(\[]|\s*=", after)


def survives_trimming(prompt: str) -> bool:
    """Whether a format 1 key of the whole prompt, less the blanks that end its lines, can be trusted.

    Those blanks may be a table's empty cells, or what is asked about. A lone token may be a gist instead.
    """
    text = prompt.strip("\n")
    return not (re.search(r"(?im)\A\s|[^\S\n]$|\S\t|trailing|white ?space", text) or TOKEN.fullmatch(text))
