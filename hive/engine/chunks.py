"""Reads an endpoint's stream as the one reply that it amounts to."""

from collections.abc import AsyncIterable, Callable
from typing import Any

REASONING_TEXTS = ("reasoning_content", "reasoning")

Until = Callable[[str], bool]


async def reply_from(chunks: AsyncIterable[Any], until: Until) -> dict[str, Any]:
    """Raises `EOFError` if they end in an error, or without saying why.

    `until` is shown the text so far. All is read whatever it says, since the usage comes last.
    """
    thoughts, tokens, reason, usage = dict[str, str](), list[Any](), None, None
    text, refusal, is_enough = "", "", False
    async for chunk in chunks:
        usage = chunk.get("usage") or usage
        if not chunk.get("choices"):
            continue
        choice = chunk["choices"][0]
        delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
        if choice.get("error") or reason == "error":
            raise EOFError(choice.get("error", ""))
        refusal += refusal_of(delta)
        tokens += (choice.get("logprobs") or {}).get("content") or ()
        thoughts |= {
            name: thoughts.get(name, "") + delta[name] for name in REASONING_TEXTS if delta.get(name)
        }
        if (more := text_of(delta)) and reason != "content_filter":
            more.encode()  # JSON can spell half a character, which could then be neither shown nor stored
            text += more
            is_enough = is_enough or until(text)
    if not reason:
        raise EOFError
    message = {"content": text, "refusal": refusal, **thoughts}
    choice = {"message": message, "finish_reason": reason, "logprobs": {"content": tokens}}
    return {"choices": [choice], "usage": usage}


def refusal_of(message: dict[str, Any]) -> str:
    parts = content if isinstance(content := message.get("content"), list) else []
    return "".join(str(part.get("refusal") or "") for part in [message, *parts])


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content
