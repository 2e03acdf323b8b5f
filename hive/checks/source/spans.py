"""Finds a string in a text, however its Unicode, white space and capitals were copied.

A copy takes whole words, and takes a number with its sign.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from hive.checks.source import Reading, Span
from hive.checks.source.normal import Normal, normal_of
from hive.checks.source.signs import UNSPACED, Odds, sign_of
from hive.core.errors import brief
from hive.core.records import Finding

MOST_PLACES = 1000  # of one string
# A copy starts and ends between these: a number, a word, some white space, or any other character.
CHUNK = re.compile(rf"\d+|(?:[^\W\d_{UNSPACED}][\u0300-\u036f\u0900-\u0903\u093a-\u094f]*)+|\s+|.", re.DOTALL)
NUMERAL = re.compile(r"\d{1,3}(?: \d{3}){1,6}[.,]\d\d\b|(?:(?<![\w.])\.)?\d+(?:[.,']\d+)*")
# Lines that are joined into one, as those of an address are, often get a comma.
GAP = re.compile(r"((?<=[^\s,]),\s|\s|-+)")
LOOSE = {",": r"(?:,\s|\n)", " ": r"\s", "\n": r"\s", "-": "-{1,2}"}

FEWEST_WORDS = 3  # fewer are more often a name or a term than a quotation
QUOTED = re.compile(
    r'```.*?```|`[^`\n]*`|(?<![\w"])"([^"\n]+)"(?!\w)|“([^“”]+)”|«([^«»]+)»|„([^„“]+)“', re.DOTALL
)
OMISSION = re.compile(r"\.\.\.|\[[^\]]*\]")
MARKDOWN = str.maketrans("", "", "*`")


def strings_in(
    text: str, wanted: str, unclear_sign: str | None = None, adds_sign: bool = False
) -> list[Reading]:
    """The exact matches, or else the loose ones, as the text spells them. `male` is not in `female`.

    A match that leaves out a sign does not count. With `adds_sign` only those do, and the sign is added.
    """
    normal, plain = normal_of(text), Normal(wanted).text.strip()
    if not plain:
        return []
    loose = "".join(LOOSE[part[0]] if n % 2 else re.escape(part) for n, part in enumerate(GAP.split(plain)))
    for pattern in (re.escape(plain), loose, f"(?i){loose}"):
        copies = (copy for copy in _copies(normal, pattern, unclear_sign) if bool(copy.unsigned) == adds_sign)
        if found := list(islice(copies, MOST_PLACES)):
            return [reading for reading in found if reading.value == wanted] or found
    return []


def copy_around(text: str, span: Span, unclear_sign: str | None = None) -> Reading:
    """The shortest copy that holds this span."""
    normal = normal_of(text)
    start, end = normal.in_text(span)
    if start >= end:  # it is invisible
        return Reading(text[slice(*span)], span)
    while _is_in_word(normal.text, start):
        start -= 1
    while _is_in_word(normal.text, end):
        end += 1
    return _with_signs(normal, (start, end), unclear_sign)


def chunks_in(text: str) -> list[tuple[str, str]]:
    """The parts that copies are made of, each as written and in normal form."""
    normal = normal_of(text)
    cuts = [chunk.start() for chunk in CHUNK.finditer(normal.text)]
    # What one character of the source became, as `…` becomes three, is not cut.
    starts = {normal.in_source((cut, cut + 1))[0] if cut else 0: cut for cut in reversed(cuts)}
    edges = pairwise([*reversed(starts.items()), (len(text), len(normal.text))])
    return [(text[a:b], normal.text[c:d]) for (a, c), (b, d) in edges]


def _copies(normal: Normal, pattern: str, unclear_sign: str | None) -> Iterator[Reading]:
    for found in re.finditer(pattern, normal.text):
        if not any(_is_in_word(normal.text, at) for at in found.span()):
            yield _with_signs(normal, found.span(), unclear_sign)


def _with_signs(normal: Normal, span: Span, unclear_sign: str | None) -> Reading:
    """A span takes in each sure sign that it left out. A bare number has an unclear one as its rival."""
    text, (start, end), rivals = normal.text, span, []
    for numeral in NUMERAL.finditer(text, *span):
        odds, (first, last) = sign_of(normal, numeral.span(), unclear_sign) or (Odds.NONE, span)
        whole = min(start, first), max(end, last)
        if odds == Odds.SURE:
            start, end = whole
        elif (
            odds >= Odds.EVEN
            and whole != span
            and not re.search(r"\w{4}", text[start:first] + text[last:end])
        ):
            rivals.append(text[slice(*whole)])
    written, unsigned = (
        normal.in_source((start, end)),
        None if (start, end) == span else normal.in_source(span),
    )
    return Reading(normal.source[slice(*written)], written, tuple(rivals), unsigned)


def _is_in_word(text: str, at: int) -> bool:
    return 0 < at < len(text) and bool(CHUNK.fullmatch(text, at - 1, at + 1))


def check_quotes(text: str, sources: Sequence[str]) -> list[Finding] | None:
    """Whether what a text puts in quotation marks is in a source. None if it quotes nothing.

    Punctuation at a quotation's ends is ignored, since it often belongs to the sentence around it.
    """
    quotes = [
        (found[found.lastindex], found.span(found.lastindex))
        for found in QUOTED.finditer(text)
        if found.lastindex and len(found[found.lastindex].split()) >= FEWEST_WORDS
    ]
    plain = [source.translate(MARKDOWN) for source in sources]

    def is_found(quote: str) -> bool:
        parts = [part.strip(" .,;:!?") for part in OMISSION.split(Normal(quote).text.translate(MARKDOWN))]
        return any(all(strings_in(source, part) for part in parts if part) for source in plain)

    missed = ((quote, span) for quote, span in quotes if not is_found(quote))
    findings = [Finding("quotes", f'"{brief(q, 80)}" is not in the passages', span) for q, span in missed]
    return findings if quotes else None
