"""An image that a task shows to the model. It is read once, so that every tier sees the same bytes."""

import base64
import hashlib
import io
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError, TaskError

FORMATS = ("PNG", "JPEG", "WEBP", "GIF")  # those that endpoints take
MOST_IMAGES, MOST_BYTES, MOST_PIXELS = 8, 20 * 2**20, 50_000_000
QUALITY = 92  # of a JPEG or WebP that is written again


@dataclass(frozen=True)
class Image:
    sha256: str
    name: str = field(repr=False)
    media_type: str = field(repr=False)
    data: bytes = field(repr=False)

    def rgb(self) -> tuple[int, int, bytes]:
        """Width, height and pixels."""
        shown = self._shown()
        return shown.width, shown.height, shown.tobytes()

    @cached_property
    def data_url(self) -> str:
        """Only its pixels, for an endpoint. The file's metadata may say where it was taken, and by whom."""
        self._shown().save(file := io.BytesIO(), self.media_type.removeprefix("image/"), quality=QUALITY)
        return f"data:{self.media_type};base64,{base64.b64encode(file.getvalue()).decode()}"

    def _shown(self) -> Any:
        """As a viewer shows it: upright, and on white. It is a new image, which has no metadata."""
        from PIL import Image as Pillow
        from PIL import ImageOps

        try:
            shown = ImageOps.exif_transpose(Pillow.open(io.BytesIO(self.data)))
            if shown.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
                shown = shown.point(lambda value: value / 257)
            shown = shown.convert("RGBA")
        except (OSError, SyntaxError, ValueError) as error:
            raise TaskError(f"{self.name} is damaged: {error}") from None
        return Pillow.alpha_composite(Pillow.new("RGBA", shown.size, "white"), shown).convert("RGB")


def read_images(given: Any) -> tuple[Image, ...]:
    """From a path, a file's bytes, or a list of them."""
    listed = given if isinstance(given, list | tuple) else () if given is None else [given]
    if len(listed) > MOST_IMAGES:
        raise HiveError(f"a task may have {MOST_IMAGES} images, and this has {len(listed)}")
    return tuple(source if isinstance(source, Image) else _read(source) for source in listed)


def _read(source: Any) -> Image:
    from PIL import Image as Pillow  # slow to import

    validate.require(isinstance(source, str | os.PathLike | bytes), "image", "a path, or bytes", source)
    name, data = ("the image", source) if isinstance(source, bytes) else (str(source), _bytes_of(source))
    too_large = f"{name} is too large. An image may have {MOST_BYTES >> 20} MiB and {MOST_PIXELS:,} pixels."
    if len(data) > MOST_BYTES:
        raise HiveError(too_large)
    try:
        header = Pillow.open(io.BytesIO(data), formats=FORMATS)
        header.verify()
    except Pillow.DecompressionBombError:
        raise HiveError(too_large) from None
    except (OSError, SyntaxError, ValueError):
        raise HiveError(f"{name} is damaged, or is not a PNG, JPEG, WebP or GIF image") from None
    if header.width * header.height > MOST_PIXELS:
        raise HiveError(too_large)
    kind = "jpeg" if header.format == "MPO" else str(header.format).lower()  # a camera's JPEG with a preview
    return Image(hashlib.sha256(data).hexdigest(), name, f"image/{kind}", data)


def _bytes_of(path: Any) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123  (either text or a path)
            return file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise HiveError(f"cannot read the image {path}: {getattr(error, 'strerror', error)}") from None
