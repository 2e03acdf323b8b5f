"""How plain text, Markdown and LaTeX spell arithmetic.

There are two sets of tokens, because `-`, `x`, `$` and `**` mean one thing where an operand is due
and another after it. Every repeat is bounded or possessive, so no pattern backtracks far.
"""

import re


def _tokens(lead: str, **spellings: str) -> re.Pattern[str]:
    """A pattern whose `lastgroup` names the token. The first spelling that fits wins."""
    return re.compile(lead + "(?:" + "|".join(f"(?:{p})(?P<{name}>)" for name, p in spellings.items()) + ")")


def any_word(words: str) -> str:
    return rf"(?:{'|'.join(words.split())})\b"


SPACE = r"[ \t\xa0]*+(?:\\[,;! ][ \t]*+)*+"
CURRENCY = r"(?:\\?\$|[€£¥₹])"
SEPARATOR = r"(?:,|\{,\}|,\\!|\\,)"
NUMBER = rf"(?:[1-9]\d{{0,2}}(?:{SEPARATOR}\d{{3}}){{1,30}}+|[1-9]\d{{0,99}}+|0|(?=\.\d))(?:\.\d{{1,100}}+)?+(?!\d)"
FRAC = r"\\[dtc]?frac"
TEXT = r"\\(?:text|textrm|textbf|mathrm|mbox)\{"

# Words that carry a calculation on, so that the numbers beside them are only a part of it.
OPERATING = any_word(
    "x times plus minus divided multiplied over less more fewer than off half twice double triple squared cubed "
    "factorial choose root sqrt log ln exp sin cos tan pi mod modulo base r rem remainder negative out point"
)
# Words that end a unit, because a new thought starts with them.
JOINING = any_word(
    "and or but so then is are was were be has have had as if because since which that when while where "
    "to for at by from with in on after before gives equals makes not"
)
# Shorter words are variables, unless they are these.
SHORT_UNITS = any_word("kg mg km cm mm ml mL ft yd mi lb oz hr sq GB MB KB")
WORD = rf"(?!{OPERATING}|{JOINING})(?:[A-Za-z]{{3,20}}+(?:[-'’][a-z]{{1,20}}+)?|{SHORT_UNITS}|[mghsL])(?![\w(])"
WORDS = rf"{WORD}(?:(?: ?/ ?| (?:(?:of|an?) )?){WORD}){{0,4}}+"
SQUARED = r"(?:\^[23]|\^\{[23]\}|[²³])?"
LABEL = r"[A-Za-z]{3}[A-Za-z /'’-]{0,40}+"

OPERAND = _tokens(
    rf"{SPACE}(?:\*\*)?(?P<currency>{CURRENCY} *+)?",
    mixed=rf"(?P<whole>\d{{1,9}})(?: (?:and )?(?=\d{{1,2}}/\d)| ?{FRAC}\{{(?=\d{{1,4}}\}}\{{\d{{1,4}}\}}))"
    r"(?P<top>\d++)(?:/|\}\{)(?P<bottom>\d{1,4}+)(?:(?<=\{\d)\}|(?<=\{\d\d)\}|(?<=\{\d{3})\}|(?<=\{\d{4})\})?",
    vulgar=r"(?P<units>\d{1,9} ?)?(?P<glyph>[¼-¾⅐-⅞])",
    number=rf"(?P<digits>{NUMBER})(?:[eE](?P<exponent>[-+]?\d{{1,3}})\b)?",
    negative=r"[-−–]",
    bracket=r"(?:\\left|\\[bB]igg?l?)?[(\[]|(?:\\boxed|\\mathbf|\\textbf)?\{",
    fraction=rf"{FRAC}(?= ?\{{)",
    short_fraction=rf"{FRAC} ?(?P<over>\d)(?P<under>\d)",
    root=r"\\sqrt(?:\[(?P<degree>\d\d?)\])?|√|sqrt(?=\()",
    cube_root=r"∛|cbrt(?=\()",
    binomial=r"\\[dt]?binom(?=\{)",
)
OPERATOR = _tokens(
    SPACE,
    plus=r"\+|plus\b",
    minus=r"[-−–](?![>A-Za-z])|minus\b",
    unit=rf"\^\{{?\\circ\b(?:(?<=\{{\\circ)\}})?|[°¢€]|(?<= )\({LABEL}\)|{TEXT} ?(?:\({LABEL}\)|/?{WORDS}) ?\}}{SQUARED}"
    rf"|{FRAC}\{{{TEXT} ?{WORDS}\}}\}}\{{{TEXT} ?{WORDS}\}}\}}",
    power=r"\^|(?<=[\d)])\*\*(?=[\d(-])|(?<= )\*\*(?= [\d(-])",
    times=rf"\*(?!\*)|[×·⋅∙]|\\(?:times|cdot|\*)(?![a-z])|(?:(?<= )[xX] ?|[xX](?= ?\d))(?= ?(?:[\d(]|\.\d|{CURRENCY}))"
    r"|(?:times|multiplied by)(?= [\d($])",
    modulo=r"(?:mod|\\b?mod|(?<= )%)(?= \d)",
    percent=r"\\?%|percent\b",
    of=rf"(?:of|{TEXT} ?of ?\}})(?= ?(?:[\d(]|{CURRENCY}))",
    word=rf"(?:/ ?|(?<= )|(?={SHORT_UNITS})|(?=[a-z]{{4}})){WORDS}{SQUARED}|(?<= )(?:cm|m|ft|in)[²³]",
    slash=r"(?<! )/(?! )",
    divide=r"[/÷]|\\div(?![a-z])|divided by\b",
    factorial=r"(?<=[\d)}])!(?!!)",
    superscript=r"[⁰¹²³⁴-⁹]{1,4}+",
    beside=rf"(?=(?<! )\(|(?<=\) )\(|\\left\(|\\sqrt|√|(?<![\d ]){FRAC}|\\[dt]?binom)",
)
CLOSER = re.compile(rf"{SPACE}(?:\\right|\\[bB]igg?r?)?[)\]}}]")
