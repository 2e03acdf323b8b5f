"""Tells a version that a reply shows only to reject it, from the English around it."""

import re

REJECTING = re.compile(
    r"\b(?:original(?:ly)?|buggy|bug|broken|wrong(?:ly)?|incorrect(?:ly)?|faulty|flawed|failing|bad|old"
    r"|previous|mistakes?|pitfall|counter-?example|anti-?pattern|avoid|tempt\w+|instead of|rather than"
    r"|(?:don't|do not|never|not to) (?:write|do|use)|would (?:fail|break)|fails|it (?:was|used to be)"
    r"|\w*n[o']t (?:work|correct|right)|your (?:\w+ )?(?:code|version|function|attempt)"
    r"|you (?:had|wrote|posted|sent|gave))\b|\bbefore\W*$|[❌✗✘]"
)
ENDORSING = re.compile(
    r"\b(?<!not )(?<!n't )(?:fix\w*|correct(?:ed|ion|ly|s)?|right|final|improve\w*|update\w*|revise\w*"
    r"|rewrit\w+|better|new|should|instead(?! of)|again|use this|to avoid|so|above|sorry|oops|wait|actually"
    r"|complete|full|without the|handl\w+|modified|refactor\w+|becomes)\b|[✅✓✔]"
)
COMPARING = re.compile(
    r"\b(?:for (?:comparison|reference|contrast|the record)|(?:by|in) contrast|should(?: not|n't| never)"
    r"|compared? (?:\w+ ){0,4}(?:with|to)|(?:before|without) (?:the|my|this) (?:fix|change|correction))\b"
)
LOOKING_BACK = re.compile(
    r"\W*(?:this|that|the (?:\w+ )?above)\b[^.\n]{0,40}"
    r"\b(?:(?:is|was|would be) (?:wrong|incorrect|buggy|broken)|does(?: not|n't) work)"
)
MOST_READ = 400  # characters


def is_rejected(before: str, code: str, after: str = "") -> bool:
    """By the sentence that introduces it, by its opening comments, or by the sentence that follows it."""
    line = _plain(before[-MOST_READ:]).strip().rpartition("\n")[2]
    sentence = re.split(r"(?<=[.!?]) ", line)[-1]
    introduces = not sentence.endswith(".") or re.search(r"\b(?:here|below|following|this)\b", sentence)
    opening = re.match(
        r"(?:[ \t]*+(?:#.*)?\n)*+(?:(?:def|class) [^#\n]*+(?:#.*)?)?", _plain(code[:MOST_READ])
    )
    comments = " ".join(re.findall("#(.*)", opening[0])) if opening else ""
    if ENDORSING.search(comments) and not _rejects(comments):
        return False
    after = _plain(after[:MOST_READ])
    looks_back = LOOKING_BACK.match(after) and not re.fullmatch(r"\W*this [^.\n]*:\W*", after)
    return bool((introduces and _rejects(sentence)) or _rejects(comments) or looks_back)


def _rejects(words: str) -> bool:
    is_told = REJECTING.search(words) and not ENDORSING.search(words)
    return bool(is_told or (COMPARING.search(words) and (REJECTING.search(words) or "should" in words)))


def _plain(text: str) -> str:
    return text.lower().replace("’", "'")
