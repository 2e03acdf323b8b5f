"""Reads an endpoint's stream as the one reply that it amounts to."""

from collections.abc import AsyncIterable, Callable
from typing import Any

REASONING_TEXTS = ("reasoning_content", "reasoning")

Until = Callable[[str], bool]


class Chunks:
    def __init__(self, until: Until) -> None:
        """`until` is shown the text so far, and says whether the rest is not worth reading."""
        self._until, self.text = until, ""

    async def reply(self, chunks: AsyncIterable[Any]) -> dict[str, Any]:
        """Raises `EOFError` if they stop before saying why."""
        thoughts, tokens, reason, usage = dict[str, str](), list[Any](), None, None
        async for chunk in chunks:
            usage = chunk.get("usage") or usage
            if not chunk.get("choices"):
                continue
            choice = chunk["choices"][0]
            delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
            tokens += (choice.get("logprobs") or {}).get("content") or ()
            thoughts |= {
                name: thoughts.get(name, "") + delta[name] for name in REASONING_TEXTS if delta.get(name)
            }
            if (more := text_of(delta)) and reason != "content_filter":
                more.encode()  # JSON can spell half a character, which could then be neither shown nor stored
                self.text += more
                if self._until(self.text) and not reason:
                    reason = "stop"
                    break
        if not reason:
            raise EOFError
        message = {"content": self.text, **thoughts}
        choice = {"message": message, "finish_reason": reason, "logprobs": {"content": tokens}}
        return {"choices": [choice], "usage": usage}


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content
