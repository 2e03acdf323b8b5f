"""Reads the numbers in a line. One that cannot be read whole has no value; it is never its first digits.

The line is respelled plainly, each stretch of mathematics is marked out generously, and the
arithmetic parser must then read all of that stretch.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.notation import FRAC, SHORT_UNIT, VULGAR, any_word, either

MOST_CHARACTERS = 500  # of one number
POWERS = {"hundred": 2, "thousand": 3, "k": 3, "grand": 3, "lakh": 5, "million": 6, "mn": 6, "m": 6}
POWERS |= {"crore": 7, "billion": 9, "bn": 9, "b": 9, "trillion": 12, "quadrillion": 15, "万": 4, "亿": 8}
SCALE = either(*(word for word in POWERS if len(word) > 1))
DIGITS = r"(?<![\w.,/^])\d++(?:[.,]\d++)*+"
RAISED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


def _scaled(found: re.Match[str]) -> str:
    power = sum(POWERS[word] for word in re.findall(f"{SCALE}|[kmb万亿]", found[2].lower()))
    return f"{found[1]}e{power}"


def _ungrouped(found: re.Match[str]) -> str:
    return re.sub(r"\D", "", found[0])


# In order, and only where the line is not plain already.
SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"[^\D0-9]", lambda digit: str(unicodedata.digit(digit[0]))),
    (r"[−–—‑－](?=[$\d(\\]| \d)", "-"),
    (r"\{,\}|,\\!|(?<=\d)[，٬](?=\d{3})", ","),
    (r"(?<=\d)[．٫](?=\d)", "."),
    (r"(?<=\d )(?=[$€£]\d)|—|[\u2600-\u27bf\U0001f000-\U0001faff]", " ; "),  # 20 $5 bills
    (r"\\(?:text)?color\{\w++\}", ""),
    (r"\\[,;: ]|\\q?quad|[^\S ]|~", " "),
    (r"\\(?:left|right|displaystyle|[bB]igg?[lr]?)\b|\\[!()\[\]]", ""),
    (r"\\(?:text|math|mbox)[a-z]*+ ?\{([^{}]*+)\}", r" \1"),
    (r"(?<![\d)])\*\*(?! [\d(-])|\*\*(?! ?[\d(-])|__", ""),
    (r"(?<=[$€£])([\d.,]++)m\b", r"\1M"),
    (r"\\?[$€£¥₹₩₽¢]|\b(?:[A-Z]{1,2}(?=\$)|(?:Rs\.?|RM|USD|EUR|GBP|INR)(?=\d))", ""),
    (r"(?<![A-Za-z\\])([a-z]{2,20}+|[ms]) ?(?:\^\{?-?[123]\}?|⁻?[¹²³])(?![\d⁰-⁹])", r"\1"),  # 81 cm^2
    (r"\^\{?\\circ\}?|°[CF]?|\\?%(?! of \d| ?[-+*×] ?\d)", ""),
    (r"[⁻⁰¹²³⁴-⁹]++", lambda raised: f"^({raised[0].translate(RAISED)})"),
    (r"  ++", " "),
    # 1 200, 1'200, 1_200 and India's 1,20,000; and 1.200.000, since no number has two decimal points.
    (
        r"(?<![\w.,/^])[1-9]\d{0,2}+"
        r"(?:([ '’_])\d{3}(?:\1\d{3})*+|(?:,\d\d)+,\d{3}|(?:\.\d{3}){2,}+)(?![\d/]|-[a-z])",
        _ungrouped,
    ),
    (r"(?<![\w.,:/'’])(?<!\d-)0+(?=[1-9]\d?\b(?![:/,-]))", ""),
    (
        rf"({FRAC}) ?(\d|\{{[^{{}}]*+\}}) ?(\d|\{{[^{{}}]*+\}})",
        lambda f: f"{f[1]}{{{f[2].strip('{}')}}}{{{f[3].strip('{}')}}}",
    ),
    (r"\\sqrt (?=\d)", r"\\sqrt"),
    (rf"({DIGITS})((?i:(?:[ -]?{SCALE}s?\b)++)|[kKMB]\b|[万亿])", _scaled),
    (r"(?i:\bnegative|^\W*+minus|(?<=\bis )minus) (?=[\d(])", "-"),
    (r"[=≈]|\\approx|[<>;\"“”`|，。：]|:(?!\d)|(?<![\d ]):|[^\W\d_A-Za-zÀ-ÿͰ-Ͽ¼-¾⅐-⅞十百千万亿]++", " ; "),
]
RESPELL = [(re.compile(pattern), plain) for pattern, plain in SPELLINGS]
PLAIN = re.compile(r"[*:$ ]*+([1-9][0-9]{0,15}+)[*.$ ]*+")

# A word with a digit in it, unless it is a name such as GPT-4 or CO2.
TERM = rf"(?!\(?(?!sqrt)(?:[A-Za-z]{{2,}}+-?|[A-Z])\d)(?=\S*?(?:[\dπ∞]|{VULGAR}|\\pi\b|\\infty))\S++"
SIGN = either(
    r"[-+*/×·⋅÷^±]|\*\*|\\(?:times|cdot|div|pm)",
    any_word("x times plus minus"),
    "(?:divided|multiplied) by",
)
LETTER = r"(?:[b-z]\b|\\[a-z]++)\S*+"
BETWEEN = either(
    rf"(?:[a-z]++ ){{0,2}}?{SIGN} ",
    r"(?<=% )of |(?<=/\d )of |and (?=\d++/)",
    r"(?!\(|\d++-[a-z])|(?<=[)}] )|(?=\(-[\d.]++\))",  # but not 3/8 (0.375), or 4 20-minute rests
)
# These change the number beside them in a way that is not worked out, so it has no value.
BEFORE = either(
    r"\\?" + any_word("log ln sin cos tan sqrt twice not than"),
    "(?:root|half|third|quarter) of",
    rf"[a-z] {SIGN}",
)
AFTER = either(
    rf"{SIGN} {LETTER}|\\(?!end|checkmark)[a-z]",
    any_word(
        "squared cubed factorial pi i e repeating recurring halves thirds fourths fifths mil MM Mio Mrd"
    ),
    r"(?:six|seven|eigh|nin|ten|hundred|thousand)ths\b|(?i:(?:m|b|tr|qu[a-z]+)ill?i?(?:[oó]n|ard))",
    r"and (?:an?|one|two|three)[ -](?:half|third|quarter)|to the \w+ power",
)
GOES_ON = r"(?<![.,;?]) "
STRETCH = re.compile(
    rf"(?<!\S)(?:{BEFORE} )?{TERM}(?:{GOES_ON}{BETWEEN}{TERM})*+(?P<unread>{GOES_ON}{AFTER})?"
)
UNIT = re.compile(
    rf"(?<=[\d)}}])(?:(?:[a-z]{{3,}}+|st|nd|rd|th|[ap]m|{SHORT_UNIT}|[mghsLACFJNVW]|[kMG]?(?:Hz|Pa|Wh?|J))"
    r"(?:/[a-z]++)*+"
    r"|/(?:[a-z]{2,}+|[hs])|(?:-[a-z]{2,}+)++)\Z"
)
# Hexadecimal, a range, a date, a decimal that goes on.
NO_SUM = re.compile(r"0x.*|\d[\d.,]*+(?:-[\d.,]++)++|.*\.\d++(?:\.\.\.|…).*")


Value = int | float | None


def numerals(line: str) -> Iterator[Value]:
    if plain := PLAIN.fullmatch(line):
        yield int(plain[1])
        return
    for pattern, spelling in RESPELL:
        line = pattern.sub(spelling, line)
    for found in STRETCH.finditer(line):
        yield None if found["unread"] else _value(found[0])


def number_in(text: str) -> Value:
    """The text's one number, as in `$1,250` or `18 eggs`."""
    found = [value for line in text.splitlines() for value in numerals(line)]
    return found[0] if len(found) == 1 else None


def _value(written: str) -> Value:
    if len(written) > MOST_CHARACTERS:
        return None
    bare = _bare(written)
    if NO_SUM.fullmatch(bare) or NO_SUM.fullmatch(written):
        return None
    read = Expression(bare, 0)
    if not read.readable or read.stop < len(bare) or read.units:
        return None
    if read.value.denominator == 1:
        return int(read.value)
    try:
        return float(read.value) or None  # too small for a float is not zero
    except OverflowError:
        return None


def _bare(written: str) -> str:
    """Without the punctuation, unit and unmatched brackets around it."""
    while True:
        opened = sum(map(written.count, "([{")) - sum(map(written.count, ")]}"))
        bare = UNIT.sub("", written.lstrip("*_'‘#+").rstrip(".,?*_'’…\\"))
        if opened < 0 and bare.endswith((")", "]", "}")):
            bare = bare[:-1]
        elif opened > 0 and bare.startswith(("(", "[", "{")):
            bare = bare[1:]
        if bare == written:
            return bare
        written = bare
