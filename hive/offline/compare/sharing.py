"""Lets arms share drafts. A draft is written once, and its cost is charged to every arm that asks for it."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from hive.core.interfaces import Steps, relayed
from hive.core.records import Draft, Request, Usage
from hive.core.result import Result
from hive.runs.journal import Journal
from hive.runs.manifest import FORMAT

LISTS = ("tokens", "logprobs", "pieces", "scores", "calls")  # of a draft


def sharing(steps: Steps[Result], places: Sequence[int], drafts: Journal) -> Steps[tuple[Result, float]]:
    """Runs an arm's loop on its `places` in the ladder. Also returns the loop's own seconds."""
    unread: dict[int, Request] = {}
    start, waited = time.perf_counter(), 0.0

    def shared(tier: int, requests: list[Request]) -> Steps[list[Draft]]:
        nonlocal waited
        asked = time.perf_counter()
        try:
            place = places[tier] if tier < len(places) else tier  # a judge comes after the ladder
            return (yield from _drafts(place, requests, drafts, unread))
        finally:
            waited += time.perf_counter() - asked

    result = yield from relayed(steps, shared)
    return result, time.perf_counter() - start - waited


def _drafts(
    tier: int, requests: list[Request], stored: Journal, unread: dict[int, Request]
) -> Steps[list[Draft]]:
    """`unread` has, for each tier, what would be in its KV cache had this arm written its last draft."""
    found = {request: _stored(tier, request, stored) for request in requests}
    missing = [request for request in requests if found[request] is None]
    if missing and (earlier := unread.pop(tier, None)) and (reused := _reused(earlier, missing[0])):
        yield tier, [reused]  # at no charge, since the arm has paid for those tokens
    written = dict(zip(missing, (yield tier, missing), strict=True)) if missing else {}
    for request, draft in written.items():
        if (key := _key(tier, request)) not in stored:
            stored.append({"version": FORMAT, "item": {"id": key, **_packed(draft)}})
    drafts = [found[request] or written[request] for request in requests]
    if not missing and drafts[-1].tokens:
        last = requests[-1]  # a traced prompt has a fixed date, as the judge's that follows it has
        unread[tier] = Request(last.prompt, opening=last.opening, resume=drafts[-1], traced=last.traced)
    return drafts


def _reused(earlier: Request, request: Request) -> Request | None:
    """As much of an earlier prompt and its draft as this request would find in the KV cache."""
    if request.prompt[: len(earlier.prompt)] != earlier.prompt:
        return None
    starts_anew = (request.prompt, request.opening, request.resume) == (earlier.prompt, earlier.opening, None)
    return replace(earlier, resume=None) if starts_anew else earlier


def _stored(tier: int, request: Request, stored: Journal) -> Draft | None:
    if request.layers:  # states are too large to store
        return None
    if (key := _key(tier, request)) in stored:
        return _unpacked(stored[key]["item"])
    if not request.until or (key := _key(tier, replace(request, until=None))) not in stored:
        return None
    whole = _unpacked(stored[key]["item"])
    return _stopped(whole, request.until) if whole.pieces and not request.opening else None


def _stopped(whole: Draft, until: Callable[[str], bool]) -> Draft:
    """What the same draft would have been, had `until` stopped it. It costs its share, by tokens."""
    usage, lines, n_lines = whole.usage, whole.text.split("\n"), 0
    for length, piece in enumerate(whole.pieces, 1):
        n_lines += piece.count("\n")
        if "\n" in piece and until(text := "\n".join([*lines[:n_lines], piece.rpartition("\n")[2]])):
            saved, computed = len(whole.pieces) - length, usage.tokens - usage.cached_tokens
            written, seconds = usage.completion_tokens - saved, usage.seconds * (1 - saved / computed)
            kept = {name: getattr(whole, name)[:length] for name in ("tokens", "logprobs", "pieces")}
            return Draft(text, usage=replace(usage, completion_tokens=written, seconds=seconds), **kept)
    return whole


def _key(tier: int, request: Request) -> str:
    seed = request.seed if request.temperature else None
    resumed = request.resume and request.resume.tokens
    stops = request.until is not None
    parts = tier, request.prompt, request.opening, request.schema, request.max_tokens, resumed, stops
    unforced = request.traced and request.schema  # each token then has its probability
    held = request.source, request.choices, request.tools, request.tool_choice, request.dictated, unforced
    return hashlib.sha256(
        repr((*parts, float(request.temperature), seed, *filter(None, held))).encode()
    ).hexdigest()


def _packed(draft: Draft) -> dict[str, Any]:
    return {name: getattr(draft, name) for name in ("text", "truncated", "ending", "readiness", *LISTS)} | {
        "usage": asdict(draft.usage)
    }


def _unpacked(item: dict[str, Any]) -> Draft:
    more = {name: item[name] for name in ("ending", "readiness") if name in item}
    lists: dict[str, Any] = {name: tuple(item.get(name, ())) for name in LISTS}
    return Draft(item["text"], item["truncated"], Usage(**item["usage"]), **more, **lists)
