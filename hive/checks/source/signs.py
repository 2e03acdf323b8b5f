"""Tells a number's minus sign from a hyphen, a range, a bullet or an aside, by what stands around it.

The number's line is sketched with one character for each token, and the first rule that fits decides:

    N the number    A the same, if it has cents or thousands    W the same, in words    9 another number
    $ a currency's symbol    c its ISO code    u a word short enough to be a currency, as kr and RM are
    w any other word    z a letter of a script without spaces    m "minus", or a real one before a space
    L the start of a line whose neighbour starts with a dash too
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from hive.checks.source.normal import Normal
from hive.checks.source.reading import Span


class Odds(IntEnum):
    """That the marks are a minus sign. Between NONE and SURE, a number has two readings."""

    NONE, UNLIKELY, EVEN, LIKELY, SURE = range(5)


SETTLED = {"minus": Odds.SURE, "punctuation": Odds.NONE}  # what a schema may say that unclear marks are
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"  # Thai, Chinese, …
SYMBOL = "$¢-¥֏؋৳฿៛₠-⃀"  # of currencies
LETTER = rf"[^\W\d_{UNSPACED}]"
UNIT = rf"(?:[A-Z]{{0,3}}[{SYMBOL}](?:\s?[A-Z]{{2}}\b)?|{LETTER}{{1,3}}(?:\.{LETTER})?(?!{LETTER})/?\.?)"
TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|{UNIT}|{LETTER}+|− |.")
AMOUNT = re.compile(r"[.,]\d\d\Z|\d[.,' ]\d{3}(?!\d)")
# Most numbers have no mark near enough, and are not sketched.
MARK_BEFORE = re.compile(r"(?:\(|-(?<!\d-)|(?i:minus))[^\d\n]*\Z")
MARK_AFTER = re.compile(r"\D{0,8}-(?!\d)")
GOES_ON = re.compile(r":\d\d|([-/])\d+\1\d")  # as a time, a date or a phone number does
REACH, LINE = 24, 500  # characters that are looked at: on each side, and for the neighbouring lines

ANY = r"(?:[$cu]\s?)?[NA]"  # the number, with any currency before it
MONEY = r"(?:[$c]\s?[NA]|(?:u\s?)?A)"  # the same, if something shows that it is money
AFTER = r"(?: ?[$cu])?"  # a currency after it
FIRST, LAST = r"(?<![9%])(?<![9%] )", r"(?![-9wuz]|[$(.]9)"  # no number comes before; nothing goes on after
RULES = [  # the group is the number with its sign
    (rf"{FIRST}(m ?(?:{MONEY}|[NW]))", Odds.LIKELY),  # minus 5
    (rf"(?:[:=]\s|{FIRST}[$c]\s?)(-\s(?:{MONEY}|N))", Odds.LIKELY),  # Balance: - 130
    (rf"-9-(-{ANY})", Odds.LIKELY),  # -5--3
    (rf"9(?:[$cuz%°.'\"]|°u)?(-+{ANY})", Odds.NONE),  # 10-12, 9am-5pm
    (r"9 (?:°?[cuz%]|\$(?=-[NA] ?\$))(-N)|9 [$%](-A)(?= ?[$%])", Odds.NONE),  # 10 kg-12 kg
    (r"[cu](-A)", Odds.LIKELY),  # RM-0.02
    (r"[wu)\]](-(?:\$ ?[NA]|A))|[cz](-\$?[NA])", Odds.EVEN),  # Total-5.00, CAD-130
    (rf"(?:[wcuz)\]]|w[.'\"]|\+/?)(-+{ANY})", Odds.NONE),  # INV-130, +/-5
    (rf"(--{ANY})", Odds.EVEN),  # an em dash
    (r"L\s?(-(?:[$c]\s?)?A)(?! ?[$c]).*[wu]", Odds.LIKELY),  # bullets without a space
    (r"L\s?(?:(-(?:[$c]\s?)?N)(?! ?[$c]).*[wu]|(-u\s?[NA]))", Odds.EVEN),
    (r"9 (-N)|(-u\s?N)|[wu] (-u\s?A)", Odds.LIKELY),  # 10 -12, -kr 349
    (rf"(-{ANY})", Odds.SURE),
    (r"(?:[w#/]|9[.:])([NA]-)|[uc](N-)|(N ?[$c]?-) \$?9", Odds.NONE),  # C2000-, 10- 12
    (rf"(A{AFTER}-)(?: \$?9|[uc])", Odds.LIKELY),  # 45.10- 120.00
    (rf"(A{AFTER}-){LAST}", Odds.SURE),
    (rf"(A{AFTER} -)\s?$|(?<![$c])(N-) [wu]", Odds.EVEN),  # 45.10 -, 5- and 6-year-olds
    (rf"(N(?: ?[$c])?-){LAST}", Odds.LIKELY),  # 130-
]
BRACKETS = re.compile(rf"\(\s?{ANY}(?:\s?[$cuz%])?\s?\)")


class Sign(NamedTuple):
    odds: Odds
    span: Span  # of the number with its sign


def sign_of(normal: Normal, span: Span, unclear: str | None = None) -> Sign | None:
    """Both spans are in the normal text."""
    (start, end), text = span, normal.text
    is_marked = MARK_BEFORE.search(text, max(start - 12, 0), start) or MARK_AFTER.match(text, end)
    if not is_marked or GOES_ON.match(text, end):
        return None
    before = TOKEN.findall(normal.detailed[max(start - REACH, 0) : start].rpartition("\n")[2])
    after = TOKEN.findall(normal.detailed[end : end + REACH].partition("\n")[0])
    own = "W" if text[start].isalpha() else "A" if AMOUNT.search(text, start, end) else "N"
    opening = "L" if _is_listed(text, start - len("".join(before))) else " "
    odds, (first, last) = _judged("".join([opening, *map(_sketched, before), own, *map(_sketched, after)]))
    odds = SETTLED[unclear] if unclear and Odds.NONE < odds < Odds.SURE else odds
    left, right = "".join(before[first - 1 :]), "".join(after[: last - len(before) - 2])
    return Sign(odds, (start - len(left), end + len(right))) if odds else None


@lru_cache(maxsize=4096)
def _judged(sketch: str) -> tuple[Odds, Span]:
    for pattern, odds in RULES:
        if found := re.search(pattern, sketch):
            return odds, found.span(found.lastindex or 0)
    return _bracketed(sketch, found) if (found := BRACKETS.search(sketch)) else (Odds.NONE, (0, 0))


def _bracketed(sketch: str, found: re.Match[str]) -> tuple[Odds, Span]:
    """Brackets round money mark a loss, as do any that stand apart. Beside a word they may be an aside."""
    head, rest = sketch[: found.start()], sketch[found.end() :]
    n_words = bool(re.search(r"[wuz9%\"'][.,]? ?$", head)) + bool(re.match(r"[,;]? ?[wuz9]", rest))
    if re.search(r"[A$c]", found[0]) or re.search(r"[$c]\s?$", head) or re.match(r" ?[$c](?!9)", rest):
        return Odds.LIKELY if n_words or re.search("[uz%]", found[0]) else Odds.SURE, found.span()
    return (Odds.LIKELY, Odds.UNLIKELY, Odds.NONE)[n_words], found.span()


def _is_listed(text: str, at: int) -> bool:
    if text[at : at + 2].lstrip()[:1] != "-" or text[at - 1 : at] not in ("", "\n"):
        return False
    above = text[max(at - LINE, 0) : at][:-1].rpartition("\n")[2]
    return above.startswith("-") or text[at : at + LINE].partition("\n")[2].startswith("-")


@lru_cache(maxsize=4096)
def _sketched(token: str) -> str:
    if token[0].isdecimal():
        return "9"
    if token.lower() in ("minus", "− "):
        return "m"
    if is_currency(token):
        return "c" if token.rstrip(".").isalpha() else "$"
    if token[0].isalpha():
        return "z" if re.match(f"[{UNSPACED}]", token) else "u" if re.fullmatch(UNIT, token) else "w"
    return {"–": "-", "−": "-", "\u00a0": " "}.get(token, token)


def is_currency(unit: str) -> bool:
    from babel.numbers import is_currency as is_code

    return bool(re.search(f"[{SYMBOL}]", unit) or (unit.isupper() and is_code(unit.rstrip("."))))
