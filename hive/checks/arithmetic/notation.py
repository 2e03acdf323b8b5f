"""How plain text, Markdown and LaTeX spell arithmetic.

There are two sets of tokens, because `-`, `x`, `$` and `**` mean one thing where an operand is due
and another after it. Every repeat is bounded or possessive, so no pattern backtracks far.
"""

import re


def either(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def any_word(words: str) -> str:
    return either(*words.split()) + r"\b"


def _tokens(lead: str, **spellings: str) -> re.Pattern[str]:
    """A pattern whose `lastgroup` names the token. The first spelling that fits wins."""
    return re.compile(lead + either(*(f"{pattern}(?P<{name}>)" for name, pattern in spellings.items())))


SPACE = r"[ \t\xa0]*+(?:\\[,;! ][ \t]*+)*+"
BOLD = r"\*\*"
MINUS = "[-−–]"
CURRENCY = r"(?:\\?\$|[€£¥₹])"
FRAC = r"\\[dtc]?frac"
BINOM = r"\\[dt]?binom"
TEXT = r"\\(?:text|textrm|textbf|mathrm|mbox)\{"
VULGAR = "[¼-¾⅐-⅞]"

THOUSANDS = r"(?:(?:,|\{,\}|,\\!|\\,)[0-9]{3}){1,30}+"
WHOLE = either(rf"[1-9][0-9]{{0,2}}+{THOUSANDS}", "[1-9][0-9]{0,99}+", "0", r"(?=\.[0-9])")
NUMBER = rf"{WHOLE}(?:\.[0-9]{{1,100}}+)?+(?!\d)"
NUMERAL_AHEAD = rf"(?= ?(?:[\d(]|\.\d|{CURRENCY}))"

# Words that carry a calculation on, so that the numbers beside them are only a part of it.
OPERATING = any_word(
    "x times plus minus divided multiplied over less more fewer than off half twice double triple thrice "
    "squared cubed factorial choose root sqrt log ln exp abs floor ceil round sin cos tan pi "
    "mod modulo r rem remainder negative out point"
)
# Words that end a unit, because a new thought starts with them.
JOINING = any_word(
    "and or but so then is are was were be has have had as if because since which that when while where "
    "to for at by from with in on after before gives equals makes not"
)
# Words of one or two letters are variables, unless they are these.
SHORT_UNIT = any_word("kg mg km cm mm ml mL ft yd mi lb oz hr sq GB MB KB")
LONG_WORD = "[A-Za-z]{3,20}+(?:[-'’][a-z]{1,20}+)?"
WORD = rf"(?!{OPERATING}|{JOINING}){either(LONG_WORD, SHORT_UNIT, '[mghsL]')}(?![\w(])"
UNIT = rf"{WORD}(?:(?: ?/ ?| (?:(?:of|an?) )?){WORD}){{0,4}}+"  # miles per hour, cups of tea, km/h
SQUARED = r"(?:\^[23]|\^\{[23]\}|[²³])"
LABEL = r"\([A-Za-z]{3}[A-Za-z /'’-]{0,40}+\)"

OPERAND = _tokens(
    rf"{SPACE}(?:{BOLD})?(?P<currency>{CURRENCY} *+)?",
    integer=r"(?P<plain>[1-9][0-9]{0,99}+)(?![.,{\\\w]| [\da\\¼-¾⅐-⅞])",  # a short cut for the commonest case
    mixed=r"(?P<mixed_whole>\d{1,9}) (?:and )?(?P<mixed_top>\d\d?)/(?P<mixed_bottom>\d{1,4})(?!\d)",
    latex_mixed=rf"(?P<latex_mixed_whole>\d{{1,9}}) ?{FRAC}"
    r"\{(?P<latex_mixed_top>\d{1,4})\}\{(?P<latex_mixed_bottom>\d{1,4})\}",
    vulgar=rf"(?P<vulgar_whole>\d{{1,9}} ?)?(?P<glyph>{VULGAR})",
    number=rf"(?P<digits>{NUMBER})(?:[eE](?P<exponent>[-+]?\d{{1,3}})\b)?",
    negative=MINUS,
    floor=r"(?:(?:\\left)?\\lfloor|⌊)",
    ceiling=r"(?:(?:\\left)?\\lceil|⌈)",
    bracket=either(r"(?:\\left|\\[bB]igg?l?)?[(\[]", r"(?:\\boxed|\\mathbf|\\textbf)?\{"),
    fraction=rf"{FRAC}(?= ?\{{)",
    short_fraction=rf"{FRAC} ?(?P<top>\d)(?P<bottom>\d)",
    root=either(r"\\sqrt(?:\[(?P<degree>\d\d?)\])?", "√", r"sqrt(?=\()"),
    cube_root=either("∛", r"cbrt(?=\()"),
    binomial=rf"{BINOM}(?=\{{)",
)
OPERATOR = _tokens(
    rf"{SPACE}(?![=\n.,)}}])",  # a short cut past the commonest endings
    plus=either(r"\+", r"plus\b"),
    minus=either(f"{MINUS}(?![>A-Za-z])", r"minus\b"),
    unit=either(
        r"[°¢€]|\^\\circ\b|\^\{\\circ\}",
        f"(?<= ){LABEL}",  # 5 (Monday)
        rf"{TEXT} ?(?:{LABEL}|/?{UNIT}) ?\}}{SQUARED}?",
        rf"{FRAC}(?:\{{{TEXT} ?{UNIT}\}}\}}){{2}}",
    ),
    power=either(r"\^", rf"(?<=[\d)]){BOLD}(?=[\d(-])", rf"(?<= ){BOLD}(?= [\d(-])"),
    times=either(
        r"\*(?!\*)|[×·⋅∙]",
        r"\\(?:times|cdot|\*)(?![a-z])",
        rf"(?:(?<= )[xX]|[xX](?=\d)){NUMERAL_AHEAD}",  # not 2x (3 + 1)
        f"(?:times|multiplied by){NUMERAL_AHEAD}",
    ),
    modulo=r"(?:mod|\\b?mod|(?<= )%)(?= \d)",
    percent=either(r"\\?%", r"percent\b"),
    of=rf"(?:of|{TEXT} ?of ?\}}){NUMERAL_AHEAD}",
    word=either(
        rf"(?<= )(?:cm|m|ft|in){SQUARED}",
        rf"(?:/ ?|(?<= )|(?={SHORT_UNIT}|[a-z]{{4}})){UNIT}{SQUARED}?",  # 5/day, 5 days, 5kg, but not 5abc
    ),
    slash=r"(?<=[\d)}!])/(?! )",
    per=r"(?<! )/(?! )",  # 8 inches/4 years
    divide=either("[/÷]", r"\\div(?![a-z])", r"divided by\b"),
    factorial=r"(?<=[\d)}])!(?!!)",
    superscript="(?P<raised>[⁰¹²³⁴-⁹]{1,4}+)",
    beside="(?="
    + either(
        r"(?<! )\(|(?<=\) )\(|\\left\(",
        r"(?<=\} )\(-?[\d.]++\)",  # but 12 (3 * 4) may be a remark
        r"\\sqrt|√",
        rf"(?<![\d ]){FRAC}",
        BINOM,
    )
    + ")",
)
CLOSER = re.compile(rf"{SPACE}(?:\\right|\\[bB]igg?r?)?(?:[)\]}}⌋⌉]|\\rfloor|\\rceil)")
