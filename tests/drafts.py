"""Drafts without a model: scripted ones that have probabilities, and random ones under a grammar."""

import math
import random
import re

from hive.core.records import Draft


def said(text, **chances):
    """A draft whose tokens were certain, but for these."""
    pieces = tuple(re.findall(r"\w+|\W", text))
    logprobs = tuple(math.log(chances.get(piece, chances.get(f"n{piece}", 1))) for piece in pieces)
    return Draft(text, pieces=pieces, logprobs=logprobs)


def wandered(chat, request, seed, most=400):
    """What a model that picks at random would write under the request's grammar, or None if it never ends."""
    from hive.engine.guide import Guide, grammar_for

    rng, guide, tokens = random.Random(seed), Guide(grammar_for(request, chat), chat, ""), []

    def pick(allowed):
        closing = [token for token in allowed if token in list(b'"]}') or chat.ends_turn(token)]
        return int(rng.choice(closing if closing and rng.random() < 0.3 else allowed))

    while len(tokens) < most:
        tokens += guide.forced(most)
        if guide.is_done or chat.ends_turn(token := guide.instead(0, pick)):
            return chat.text(tokens)
        tokens.append(token)
    return None


def typing(*replies):
    """A script that goes on from any opening a word at a time, and heeds `until`, as the engine does."""
    left = list(replies)

    def write(request):
        text = request.opening
        for word in re.findall(r"\s*\S+", left.pop(0) if len(left) > 1 else left[0]):
            text += word
            if request.until and request.until(text):
                break
        return Draft(text)

    return write
