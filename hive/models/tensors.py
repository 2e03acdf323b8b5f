"""Carries safetensors into a GGUF, quantising a tensor at a time. Every conversion ends here."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from filelock import FileLock
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from hive.core.errors import HiveError
from hive.core.files import replacing
from hive.core.interfaces import Progress
from hive.models import machine
from hive.models.checkpoint import USE_GGUF, weight_files
from hive.models.llama import ggml

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Weight:
    name: str  # in the GGUF
    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, IndexError, TypeError, ValueError) as error:
        raise HiveError(
            f"{folder} is damaged or incomplete ({type(error).__name__}: {error}). Download it again; "
            "in a git clone, run `git lfs pull`."
        ) from error


def made_once(path: Path, folder: Path, write: Callable[[Path], None]) -> None:
    """Several processes may call this at once."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with reading(folder), replacing(path) as unfinished:
                    write(unfinished)


def list_weights(
    folder: Path, architecture: gguf.MODEL_ARCH, layers: int, wanted: Callable[[str], str | None]
) -> list[Weight]:
    """`wanted` gives the key by which that architecture knows a tensor, or None to leave it out."""
    names, weights = gguf.get_tensor_name_map(architecture, layers), []
    for file in weight_files(folder):
        with safe_open(file, "np") as tensors:
            for key in filter(wanted, tensors.keys()):
                if not (name := names.get_name(str(wanted(key)), try_suffixes=(".weight", ".bias"))):
                    kind = architecture.name.title()
                    raise HiveError(f"{file} holds {key}, which is no part of a {kind} model. {USE_GGUF}")
                shape = tuple(tensors.get_slice(key).get_shape())
                weights.append(Weight(name, shape, partial(_read, file, key)))
    if not weights:
        raise HiveError(
            f"{folder} holds no .safetensors file. Name a .gguf file, or a folder of safetensors."
        )
    return sorted(weights, key=lambda weight: weight.name)


def _read(file: Path, key: str) -> NDArray[Any]:
    # Opened anew for each tensor, so that pages already read leave this process's memory.
    with safe_open(file, "np") as tensors:
        return np.asarray(tensors.get_tensor(key))


def fitting_type(weight: Weight, kind: Type) -> Type:
    """The nearest type that a matrix can take, since a row must be a whole number of blocks."""
    if len(weight.shape) != 2:
        return Type.F32
    return next(t for t in (kind, Type.Q8_0, Type.F16) if weight.shape[-1] % gguf.GGML_QUANT_SIZES[t][0] == 0)


def encoder_type(weight: Weight) -> Type:
    """An encoder's embedding tables stay F32, since llama.cpp adds them and does not multiply by them."""
    return (
        Type.F32 if weight.name.endswith(("embd.weight", "types.weight")) else fitting_type(weight, Type.Q8_0)
    )


def write_tensors(
    writer: gguf.GGUFWriter,
    weights: list[Weight],
    type_of: Callable[[Weight], Type],
    label: str,
    progress: Progress,
) -> None:
    """Writes the whole file, whose metadata `writer` holds already."""
    sizes = [math.prod(gguf.quant_shape_to_byte_shape(weight.shape, type_of(weight))) for weight in weights]
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for weight, size in zip(weights, sizes, strict=True):
        writer.add_tensor_info(weight.name, weight.shape, np.dtype(np.float32), size, type_of(weight))
    with closing(writer), ThreadPoolExecutor(machine.cores()) as pool:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, weight in enumerate(weights, 1):
            writer.write_tensor_data(_quantise(weight.read(), type_of(weight), pool))
            progress(f"converting {label}", sum(sizes[:done]), sum(sizes))


def _quantise(data: NDArray[Any], kind: Type, pool: ThreadPoolExecutor) -> NDArray[np.uint8]:
    rows = data.reshape(-1, data.shape[-1])
    packed = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, kind), np.uint8)

    def pack(start: int) -> None:
        chunk = np.ascontiguousarray(rows[start : start + ROWS_AT_ONCE], np.float32)
        if not np.isfinite(chunk).all():
            raise ValueError("a weight is not a finite number")
        ggml.ggml_quantize_chunk(kind, chunk.ctypes.data, packed[start:].ctypes.data, 0, *chunk.shape, None)

    list(pool.map(pack, range(0, len(rows), ROWS_AT_ONCE)))
    return packed
