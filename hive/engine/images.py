"""Shows images to a local model, through llama.cpp's multimodal library.

Among a prompt's tokens, each position of a piece of an image holds a negative number made from the image's
hash. So the KV cache shares an image as it does any prefix, and a repair does not encode it again.
"""

import ctypes
import os
import weakref
from functools import partial
from pathlib import Path
from typing import Any

from llama_cpp import mtmd_cpp as mtmd

from hive.core.errors import TaskError
from hive.core.image import Image
from hive.core.settings import Settings
from hive.engine.chat import IMAGE
from hive.engine.context import Context, Show, uses_gpu
from hive.models import machine
from hive.models.llama import api, callback, failure

MOST_TOKENS = 1024  # of one image, where the model scales to its size

mtmd.mtmd_helper_log_set(callback("hive_log", api.llama_log_callback), None)


class _Chunks:
    """Owns the pieces of one image, for as long as a sequence may need them."""

    def __init__(self) -> None:
        self.pointer = mtmd.mtmd_input_chunks_init()
        weakref.finalize(self, mtmd.mtmd_input_chunks_free, self.pointer)

    def __len__(self) -> int:
        return int(mtmd.mtmd_input_chunks_size(self.pointer))

    def __getitem__(self, place: int) -> Any:
        return mtmd.mtmd_input_chunks_get(self.pointer, place)


class ImageEncoder:
    def __init__(self, projector: Path, context: Context, settings: Settings) -> None:
        params = mtmd.mtmd_context_params_default()
        params.use_gpu, params.n_threads = uses_gpu(settings), settings.threads or machine.cores()
        params.print_timings, params.warmup, params.image_max_tokens = False, False, MOST_TOKENS
        self._projector, self._batch_size = projector, context.batch_size
        self._mtmd = mtmd.mtmd_init_from_file(os.fsencode(projector), context.model, params)
        if not self._mtmd:
            raise TaskError(str(failure(f"llama.cpp cannot see with {projector}")))

    def insert_images(self, prompt: list[int], images: list[Image]) -> tuple[list[int], dict[int, Show]]:
        """The prompt with each image in its mark's place, and what decodes each piece."""
        if prompt.count(IMAGE) != len(images):
            raise TaskError("the chat template leaves out a message that has an image")
        tokens: list[int] = []
        pieces: dict[int, Show] = {}
        left = iter(images)
        for token in prompt:
            tokens += self._tokens(next(left), pieces) if token == IMAGE else [token]
        return tokens, pieces

    def _tokens(self, image: Image, pieces: dict[int, Show]) -> list[int]:
        chunks, tokens = self._cut(image), []
        for place in range(len(chunks)):
            if mtmd.mtmd_input_chunk_get_type(chunk := chunks[place]) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                count = ctypes.c_size_t()
                marks = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))[: count.value]
                if any(token < 0 for token in marks):  # the vocabulary lacks them
                    raise TaskError(
                        f"{self._projector} is for another model. Keep each in a folder of its own."
                    )
                tokens += marks
            else:
                name = -int(f"{image.sha256}{place:04x}", 16)
                pieces[name] = partial(self._show, chunks, place)
                tokens += [name] * mtmd.mtmd_input_chunk_get_n_pos(chunk)
        return tokens

    def _cut(self, image: Image) -> _Chunks:
        width, height, pixels = image.rgb()
        bitmap = mtmd.mtmd_bitmap_init(width, height, (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels))
        chunks, mark = _Chunks(), mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(text=mark, text_len=len(mark), add_special=False, parse_special=True)
        bitmaps = (mtmd.mtmd_bitmap_p_ctypes * 1)(bitmap)
        code = mtmd.mtmd_tokenize(self._mtmd, chunks.pointer, ctypes.byref(text), bitmaps, 1)
        mtmd.mtmd_bitmap_free(bitmap)
        if code:
            raise TaskError(str(failure(f"llama.cpp cannot prepare {image.name}")))
        return chunks

    def _show(self, chunks: _Chunks, place: int, context: Any, slot: int, position: int) -> int:
        end = ctypes.byref(api.llama_pos())
        where = position, slot, self._batch_size
        return int(mtmd.mtmd_helper_eval_chunk_single(self._mtmd, context, chunks[place], *where, False, end))

    def close(self) -> None:
        mtmd.mtmd_free(self._mtmd)
