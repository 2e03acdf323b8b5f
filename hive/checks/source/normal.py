"""The form in which a source is read, with a map back to the source's own offsets.

It is Unicode's NFKC, with Latin digits, plain quotation marks and dashes, no invisible characters, and one
character for each run of white space. Capitals and accents stay.
"""

import re
from bisect import bisect_right
from functools import lru_cache
from unicodedata import category, decomposition, name, normalize

from hive.checks.source import Span

TYPED = (
    dict.fromkeys("‘’‚‛ʼ′´", "'")
    | dict.fromkeys("“”„‟″", '"')
    | dict.fromkeys("‐‑‒﹣－", "-")
    | dict.fromkeys("˗⁒⁻₋➖", "−")
    | dict.fromkeys("—―﹘", "--")
    | {"⁄": "/", "，": "，"}
)
NO_BREAK, LINE_BREAK = "\u00a0\u2007\u2009\u202f", re.compile("[\n-\r\x85\u2028\u2029]")
MOST_MARKS = 30  # on one letter, since Unicode's sorting of them is quadratic

Edit = tuple[Span, Span]  # in the normal text, and in the source


class Normal:
    def __init__(self, source: str) -> None:
        self.source, self._edits = source, list[Edit]([((0, 0), (0, 0))])
        # Numbers depend on what `text` drops: a wide gap (a tab here), a no-break space, a Chinese comma, and
        # which dash it is. Both have the same offsets.
        self.detailed = self.text = _changes(source).sub(self._replace, source)
        for detail, plain in zip("\t\u00a0，−–", "  ,--", strict=True):
            self.text = self.text.replace(detail, plain)
        self._starts = [[edit[side][0] for edit in self._edits] for side in (0, 1)]

    def in_source(self, span: Span) -> Span:
        return self._moved(span, 0)

    def in_text(self, span: Span) -> Span:
        return self._moved(span, 1)

    def _replace(self, found: re.Match[str]) -> str:
        new = _replacement(found[0])
        if not len(new) == len(found[0]) == 1 and new != found[0]:
            (_, end), (_, source_end) = self._edits[-1]
            start = end + found.start() - source_end
            self._edits.append(((start, start + len(new)), found.span()))
        return new

    def _moved(self, span: Span, side: int) -> Span:
        """A span that takes any of a replacement takes all of it."""
        if len(self._edits) == 1:
            return span
        return self._character(span[0], side)[0], self._character(span[1] - 1, side)[1]

    def _character(self, at: int, side: int) -> Span:
        edit = self._edits[bisect_right(self._starts[side], at) - 1]
        past, other = at - edit[side][1], edit[1 - side]
        return other if past < 0 else (other[1] + past, other[1] + past + 1)


@lru_cache(maxsize=8)
def normal_of(source: str) -> Normal:
    """Every reader of one source shares this."""
    return Normal(source)


def _changes(source: str) -> re.Pattern[str]:
    """Finds what may change. It is built from the source's own characters, as `re` has no such classes."""
    own = [] if source.isascii() else sorted(c for c in set(source) if not (c.isascii() or c.isspace()))
    marks = "".join(filter(_is_mark, own))
    changed = "".join(c for c in own if _replacement(c) != c)
    blank = rf"[\s{''.join(c for c in changed if category(c) == 'Cf')}]"
    gap = rf"{blank}(?:{blank}+|(?<![ \n]))"
    letters = [marks and rf"\S[{marks}]{{1,{MOST_MARKS}}}", changed and f"[{changed}]"]
    return re.compile("|".join(filter(None, [gap, *letters])))


@lru_cache(maxsize=2**14)
def _is_mark(character: str) -> bool:
    """The vowels and finals of Korean join their syllable, as an accent joins its letter."""
    first = normalize("NFKD", character)[0]
    return category(first)[0] == "M" or "\u1160" <= first <= "\u11ff"


@lru_cache(maxsize=2**14)
def _replacement(old: str) -> str:
    if not (visible := "".join(c for c in old if category(c) != "Cf")).isspace():
        return normalize("NFC", "".join(map(_typed, normalize("NFC", visible))))
    if LINE_BREAK.search(visible):
        return "" if old[0] == "\u00ad" and len(visible.splitlines()) == 1 else "\n"  # a word was broken
    return "\t" if len(visible) > 1 or visible == "\t" else "\u00a0" if visible in NO_BREAK else " "


def _typed(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    if character in TYPED or "VARIATION SELECTOR" in name(character, ""):
        return TYPED.get(character, "")
    # NFKC would make 102 of 10², 11/2 of 1½, one word of Acme™, and two of an accent that stands alone.
    plain, is_raised = normalize("NFKC", character), decomposition(character).startswith("<su")
    return character if is_raised or re.search(r"^ |\d", plain) else plain
