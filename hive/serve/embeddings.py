"""/v1/embeddings: the encoder's vectors, whichever model is named."""

import base64
from typing import Any, Literal

from hive.api import Hive
from hive.core import validate
from hive.serve.chat import Body
from hive.serve.tools import BadArguments

MOST_TEXTS = 2048


class Embeddings(Body):
    input: str | list[Any]
    model: str = ""
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None

    def reply(self, hive: Hive) -> dict[str, Any]:
        texts = [self.input] if isinstance(self.input, str) else self.input
        if not all(isinstance(text, str) for text in texts):
            hint = "In LangChain, set check_embedding_ctx_length=False"
            raise BadArguments(f"input: hive takes texts, and not another model's token ids. {hint}", "input")
        if not (0 < len(texts) <= MOST_TEXTS and all(texts)):
            raise BadArguments(f"input: give 1 to {MOST_TEXTS:,} texts, none of them empty", "input")
        if self.dimensions not in (None, width := hive.embedder.width):
            raise BadArguments(f"dimensions: the encoder's vectors have {width}", "dimensions")
        for text in texts:
            validate.text("each of the texts", text)
        vectors, most = hive.embedder.embed(texts).astype("<f4"), hive.embedder.capacity()
        lengths = hive.embedder.lengths(texts, most).tolist()
        tokens, cut = sum(min(n, most) for n in lengths), [row for row, n in enumerate(lengths) if n > most]
        is_packed = self.encoding_format == "base64"
        listed = (base64.b64encode(row.tobytes()).decode() if is_packed else row.tolist() for row in vectors)
        return {
            "object": "list",
            "data": [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(listed)],
            "model": hive.embedder.model.spec,
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
            "hive": {"ignored": self.ignored, "cut": cut},
        }
