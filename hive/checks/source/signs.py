"""Tells a number's sign from a hyphen, a range, a bullet or an aside.

A minus, or a pair of brackets, is the sign of the amount that it touches, unless it also joins that to a
word or to another number. Where it could be either, the number has two readings.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from hive.checks.source import Span
from hive.checks.source.normal import Normal


class Odds(IntEnum):
    """How likely the marks are to be a minus sign. Between NONE and SURE, a number has two readings."""

    NONE, UNLIKELY, EVEN, LIKELY, SURE = range(5)


SETTLED = {"minus": Odds.SURE, "punctuation": Odds.NONE}  # the values of the hint x-unclear-sign
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"  # Thai, Chinese, …
SYMBOL = "$¢-¥֏؋৳฿៛₠-⃀"  # of currencies
LETTER = rf"[^\W\d_{UNSPACED}]"
# A currency's symbol, or a word that is short enough to be a currency, as EUR, kr and RM are.
UNIT = rf"(?:[A-Z]{{0,3}}[{SYMBOL}](?:\s?[A-Z]{{2}}\b)?|{LETTER}{{1,3}}(?:\.{LETTER})?(?!{LETTER})/?\.?)"
UNIT_BEFORE, UNIT_AFTER = re.compile(rf"(?<!{LETTER})({UNIT}) ?\Z"), re.compile(rf" ?({UNIT})")
SPELLED = "(?i:minus|negative)"
LEADING = re.compile(rf"(?P<dash>--|[-−]|\(-\)|\b{SPELLED}(?= ))(?P<gap> ?)[*_]*(?:(?P<unit>{UNIT}) ?)?\Z")
CENTS = re.compile(r"[.,]\d\d\Z|\d[.,' ]\d{3}(?!\d)")  # or thousands
ENDS_IN_NUMBER = re.compile(rf"\d ?(?:{UNIT}|°\w?|[%{UNSPACED}])?\Z")
ENDS_IN_WORD = re.compile(r"(?:[^\W_][.'\"]?|[)\]+/])\Z")
STARTS_NUMBER = re.compile(rf"[({SYMBOL}.]?\d")
GOES_ON = re.compile(r":\d\d|([-/])\d+\1\d")  # as a time, a date or a phone number does
# Most numbers have no mark near enough to matter.
MARK_BEFORE = re.compile(rf"(?:\(|-(?<!\d-)|{SPELLED})[^\d\n]*\Z")
MARK_AFTER = re.compile(r"\D{0,8}-(?!\d)")
PLAIN = str.maketrans("–\u00a0", "- ")
REACH, LINE = 24, 500  # characters that are looked at: on each side, and for the neighbouring lines


class Sign(NamedTuple):
    odds: Odds
    span: Span  # of the number with its sign


class Amount(NamedTuple):
    """A number in its line."""

    before: str
    after: str
    has_cents: bool
    is_money: bool  # it has cents or a currency
    is_listed: bool  # its line starts with a dash, and so does a neighbouring one


Found = tuple[Odds, int, int]  # and the characters that the sign takes in, before the number and after it
NO_SIGN = Odds.NONE, 0, 0


def sign_of(normal: Normal, span: Span, unclear: str | None = None) -> Sign | None:
    """Both spans are in the normal text."""
    (start, end), text = span, normal.text
    is_marked = MARK_BEFORE.search(text, max(start - 16, 0), start) or MARK_AFTER.match(text, end)
    if not is_marked or GOES_ON.match(text, end):
        return None
    before = normal.detailed[max(start - REACH, 0) : start].rpartition("\n")[2].translate(PLAIN)
    after = normal.detailed[end : end + REACH].partition("\n")[0].translate(PLAIN).replace("−", "-")
    units = UNIT_BEFORE.search(before.rstrip("-−( ")), UNIT_AFTER.match(after.lstrip(")"))
    has_cents = bool(CENTS.search(text, start, end))
    is_money = has_cents or any(unit and is_currency(unit[1]) for unit in units)
    amount = Amount(before, after, has_cents, is_money, _is_listed(text, start - len(before)))
    odds, left, right = max(_leading(amount), _trailing(amount), _bracketed(amount))
    odds = SETTLED[unclear] if unclear and Odds.NONE < odds < Odds.SURE else odds
    return Sign(odds, (start - left, end + right)) if odds else None


def _leading(amount: Amount) -> Found:
    if not (found := LEADING.search(amount.before)):
        return NO_SIGN
    far, unit = amount.before[: found.start()], found["unit"]
    is_plain = not unit or is_currency(unit)  # or else the dash touches some short word
    if own := "" if unit else _own_currency(far, amount):
        far = ""
    follows_number = ENDS_IN_NUMBER.search(far.removesuffix(" "))
    if found["gap"]:  # only what cannot be a bullet or a separator may stand apart
        is_apart = own or found["dash"][0] != "-" or far.endswith((": ", "= "))
        odds = Odds.LIKELY if is_apart and is_plain and not follows_number else Odds.NONE
    elif follows_number and not far.endswith(" "):  # a range, as 10-12 and -5--3 are
        odds = Odds.LIKELY if found["dash"] == "--" and re.search(r"-[\d.,]+\Z", far) else Odds.NONE
    elif ENDS_IN_WORD.search(far):  # a hyphen in INV-130, but perhaps not in Total-5.00
        is_unspaced = re.match(f"[{UNSPACED}]", far[-1])
        odds = (
            Odds.EVEN
            if is_plain and found["dash"] != "--" and (amount.is_money or is_unspaced)
            else Odds.NONE
        )
    elif found["dash"] == "--":
        odds = Odds.EVEN
    elif amount.is_listed and not far.strip() and _has_words(amount, unit):  # perhaps a bullet
        odds = Odds.LIKELY if amount.has_cents and is_plain else Odds.EVEN
    else:
        may_be_range = follows_number and not amount.has_cents
        is_doubtful = may_be_range or own.rstrip(".").isalpha() or not (is_plain or amount.is_money)
        odds = Odds.LIKELY if is_doubtful else Odds.SURE
    return odds, len(found[0]), 0


def _own_currency(far: str, amount: Amount) -> str:
    """One that stands before the sign, as in `$-5` and `RM-5.00`, and is not another number's."""
    if not (unit := UNIT_BEFORE.search(far)):
        return ""
    head, is_symbol = far[: unit.start()], bool(re.search(f"[{SYMBOL}]", unit[0]))
    has_another = (following := UNIT_AFTER.match(amount.after)) and is_currency(following[1])
    is_taken = re.search(r"\d ?\Z" if has_another or not is_symbol else r"\d\Z", head)
    return unit[0] if (is_symbol or amount.has_cents) and not is_taken else ""


def _trailing(amount: Amount) -> Found:
    if not (found := re.match(rf"(?: ?(?P<unit>{UNIT}))?(?P<gap> ?)-(?P<far>.*)", amount.after)):
        return NO_SIGN
    far, is_money = found["far"], amount.is_money
    is_code = not is_money and re.search(r"(?:[\w#/]|\w-)\Z", amount.before)  # C130-
    if is_code or far.startswith("-") or STARTS_NUMBER.match(far) or (found["unit"] and not is_money):
        odds = Odds.NONE
    elif found["gap"]:
        odds = Odds.EVEN if is_money and not far.strip() else Odds.NONE
    elif STARTS_NUMBER.match(far.lstrip()) or re.match(r"[^\W_]", far):  # the next column, or a currency
        unit = UNIT_AFTER.match(far)
        odds = (
            Odds.LIKELY
            if amount.has_cents and (far[0] == " " or (unit and is_currency(unit[1])))
            else Odds.NONE
        )
    elif is_money:
        odds = Odds.SURE
    else:
        odds = Odds.EVEN if re.match(r" [^\W_]", far) else Odds.LIKELY  # 5- and 6-year-olds
    return odds, 0, found.start("far")


def _bracketed(amount: Amount) -> Found:
    """Brackets mark a loss. Beside words they may be an aside, above all if the number is not money."""
    opening = re.search(rf"\( ?(?:{UNIT} ?)?\Z", amount.before)
    closing = re.match(rf"(?: ?(?:{UNIT}|[%{UNSPACED}]))? ?\)", amount.after)
    if not opening or not closing:
        return NO_SIGN
    head, rest = amount.before[: opening.start()], amount.after[closing.end() :]
    beside = bool(re.search(r"[\w%\"'][.,]? ?\Z", head)) + bool(re.match(r"[,;]? ?\w", rest))
    by_words = (
        (Odds.SURE, Odds.LIKELY, Odds.LIKELY) if amount.is_money else (Odds.LIKELY, Odds.UNLIKELY, Odds.NONE)
    )
    is_worded = amount.is_money and not all(
        map(is_currency, re.findall(rf"{LETTER}+", opening[0] + closing[0]))
    )
    return by_words[max(beside, is_worded)], len(opening[0]), closing.end()


def _has_words(amount: Amount, unit: str | None) -> bool:
    """Beside the amount, as an item of a list has."""
    return not all(map(is_currency, re.findall(rf"{LETTER}+", f"{unit or ''} {amount.after}")))


def _is_listed(text: str, at: int) -> bool:
    if text[at : at + 2].lstrip()[:1] != "-" or text[at - 1 : at] not in ("", "\n"):
        return False
    above = text[max(at - LINE, 0) : at][:-1].rpartition("\n")[2]
    return above.startswith("-") or text[at : at + LINE].partition("\n")[2].startswith("-")


def is_currency(unit: str) -> bool:
    from babel.numbers import is_currency as is_code

    return bool(re.search(f"[{SYMBOL}]", unit) or (unit.isupper() and is_code(unit.rstrip("."))))
