"""A job as a person sees it: the JSON that the console, /metrics and `hive store` all show."""

import json
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter, ValidationError

from hive.core.errors import HiveError
from hive.proxy import audit
from hive.proxy.records import About, Counts, Json, Status
from hive.proxy.store import Book

Price = tuple[float, float]  # dollars for a million tokens in, and out
APART = {"model", "messages", "input", "instructions"}  # a frame's other members are its settings


@dataclass
class _Brief(Status):
    """Its history is skipped, since parsing that of every job would keep the proxy's calls waiting."""

    history: list[tuple[float, Counts]] = field(default_factory=list, init=False)


BRIEF = TypeAdapter(_Brief)


def summary(book: Book, price: Price | None, *, whole: bool = False) -> Json | None:
    """Its figures, and if `whole`, its prompt and history too. None if it has just been forgotten."""
    try:
        about, status = (
            book.about,
            book.status() if whole else BRIEF.validate_json(book.part("status") or "{}"),
        )
    except (HiveError, ValidationError):
        return {"name": book.name, "stage": "damaged"} if book.exists else None
    figures = {
        "name": book.name,
        "title": about.title,
        "model": about.frame.get("model"),
        "key": about.owner[:6],  # only to tell keys apart
        "stage": status.stage,
        "why": status.why,
        "held": book.is_held,
        "precision": status.precision,
        "examples": status.examples,
        "last_call": status.last_call,
        **asdict(status.counts),
        "agreed_by_field": status.agreed_by_field,
        "judged": audit.figures(book),  # by a person
        "estimated_saving": _saving(status, price),
    }
    if not whole:
        return figures
    return figures | {
        "prompt": _prompt(about),
        "history": [{"time": time, **vars(total)} for time, total in status.history],
        "events": [{"time": time, "call": call, "text": text} for time, call, text in status.events],
    }


def _saving(status: Status, price: Price | None) -> Json | None:
    """An estimate, since nobody counted the tokens of hive's answers. None if the upstream counts none."""
    if not any(status.usage):
        return None
    prompts, answers = (round(status.counts.local * mean) for mean in status.usage)
    usd = (prompts * price[0] + answers * price[1]) / 1e6 if price else None
    return {"prompt_tokens": prompts, "completion_tokens": answers, "usd": usd}


def _prompt(about: About) -> Json:
    frame = about.frame
    talk = frame.get("messages" if about.route == "chat" else "input")
    earlier = talk[:-1] if isinstance(talk, list) else []  # the last is the template's
    if frame.get("instructions"):
        earlier.insert(0, {"role": "system", "content": frame["instructions"]})
    return {
        "route": about.route,
        "messages": [{"role": one.get("role") or one.get("type"), "text": _text(one)} for one in earlier],
        **about.template._asdict(),
        "settings": {name: value for name, value in frame.items() if name not in APART},
        "schema": about.schema,
    }


def _text(message: Json) -> str:
    """A message with more than text, such as an example's tool call, is shown as its JSON."""
    if (content := message.get("content")) is None or message.get("tool_calls"):
        return json.dumps(message, ensure_ascii=False)
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)
