"""Lets arms share drafts. A draft is written once, and its cost is charged to every arm that asks for it."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hive.core.interfaces import Steps, relayed
from hive.core.records import Draft, Request, Usage
from hive.core.result import Result
from hive.runs.journal import Journal
from hive.runs.manifest import FORMAT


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
    keys = {request: _key(tier, request) for request in requests}
    # States are too large to store, so a draft that a head reads is always written.
    missing = [request for request in requests if request.layers or keys[request] not in stored]
    if missing and tier in unread:
        yield tier, [unread.pop(tier)]  # at no charge, since the arm has paid for those tokens
    written = dict(zip(missing, (yield tier, missing), strict=True)) if missing else {}
    for request, draft in written.items():
        if keys[request] not in stored:
            stored.append({"version": FORMAT, "item": {"id": keys[request], **_packed(draft)}})
    drafts = [written.get(request) or _unpacked(stored[keys[request]]["item"]) for request in requests]
    if not missing and drafts[-1].tokens:
        unread[tier] = Request(requests[-1].prompt, opening=requests[-1].opening, resume=drafts[-1])
    return drafts


def _key(tier: int, request: Request) -> str:
    seed = request.seed if request.temperature else None
    resumed = request.resume and request.resume.tokens
    stops = request.until is not None
    parts = tier, request.prompt, request.opening, request.schema, request.max_tokens, resumed, stops
    return hashlib.sha256(repr((*parts, float(request.temperature), seed)).encode()).hexdigest()


def _packed(draft: Draft) -> dict[str, Any]:
    kept = {name: getattr(draft, name) for name in ("text", "truncated", "tokens", "logprobs", "pieces")}
    return kept | {"usage": asdict(draft.usage)}


def _unpacked(item: dict[str, Any]) -> Draft:
    tokens, logprobs = tuple(item["tokens"]), tuple(item["logprobs"])
    usage, pieces = Usage(**item["usage"]), tuple(item.get("pieces", ()))
    return Draft(item["text"], item["truncated"], usage, tokens, logprobs=logprobs, pieces=pieces)
