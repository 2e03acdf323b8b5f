"""Checks that what a text puts in quotation marks is in what it was shown."""

import re
from collections.abc import Sequence

from hive.checks.source.normal import Normal
from hive.checks.source.spans import strings_in
from hive.core.errors import brief
from hive.core.records import Finding

FEWEST_WORDS = 3  # fewer are more often a name or a term than a quotation
QUOTED = re.compile(
    r'```.*?```|`[^`\n]*`|(?<![\w"])"([^"\n]+)"(?!\w)|“([^“”]+)”|«([^«»]+)»|„([^„“]+)“', re.DOTALL
)
OMISSION = re.compile(r"\.\.\.|\[[^\]]*\]")
MARKDOWN = str.maketrans("", "", "*`")


def check_quotes(text: str, sources: Sequence[str]) -> list[Finding] | None:
    """None if it quotes nothing. Quotations are given the sentence's own closing punctuation."""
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
