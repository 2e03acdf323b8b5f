"""Reads a GGUF header, and refuses a damaged or fork-only file with its cause and the way out.

The `gguf` package's reader is not used: it takes seconds over a vocabulary, and stops with a bare
ValueError at the very tensor types that need explaining here.
"""

import math
import mmap
import re
import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.fingerprint import SAMPLE_BYTES
from hive.models.llama import ggml

Q2_0 = 42
TERNARY = {34, 35, Q2_0}
UPSTREAM_TYPES = range(44)  # GGML_TYPE_COUNT of the pinned llama.cpp; retired ones have no block size
FORK_TYPES = {36: "I2_S", 142: "PQ2_0", 143: "PTQ1_0"}
SCALARS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
MOST_ENTRIES = 1_000_000
SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")

AGAIN = "Download it again."
FORK = (
    "which only a fork of llama.cpp can read. Name a GGUF in an upstream type such as Q4_K_M or TQ2_0, "
    "or serve this file with the fork's own server."
)


class Tensor(NamedTuple):
    offset: int
    name: str
    type: int
    elements: int
    sample: bytes = b""  # its first bytes

    @property
    def size(self) -> int:
        return int(self.elements // ggml.ggml_blck_size(self.type) * ggml.ggml_type_size(self.type))


@dataclass(frozen=True)
class Header:
    """A model's files, metadata (without its arrays) and tensors."""

    shards: list[Path]
    metadata: dict[str, Any]
    tensors: list[Tensor]

    @property
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture"))

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @property
    def ternary(self) -> bool:
        return any(tensor.type in TERNARY for tensor in self.tensors)

    @property
    def main_type(self) -> str:
        """The tensor type that holds the most weights."""
        kinds = {tensor.type for tensor in self.tensors}
        most = max(kinds, key=lambda kind: sum(t.elements for t in self.tensors if t.type == kind))
        return str(ggml.ggml_type_name(most).decode().upper())


def shard_names(name: str) -> list[str]:
    """The names of all the files of a model, given any one of them."""
    if not (match := SHARD.fullmatch(name)):
        return [name]
    return [f"{match[1]}-{n:05}-of-{match[3]}.gguf" for n in range(1, max(int(match[3]), 1) + 1)]


def read_header(path: Path) -> Header:
    shards = [path.with_name(name) for name in shard_names(path.name)]
    for number, shard in enumerate(shards, 1):
        if not shard.is_file():
            raise HiveError(f"shard {number} of {len(shards)} is missing: put {shard} beside the others")
    parts = [_read_file(shard) for shard in shards]
    header = Header(shards, parts[0][0], [tensor for _, tensors in parts for tensor in tensors])
    if (count := header.metadata.get("split.count") or 1) != len(shards):
        raise HiveError(
            f"{path} is one shard of {count}: keep them together, named NAME-00001-of-{count:05}.gguf etc."
        )
    if not header.tensors:
        raise HiveError(f"{path} holds no weights. Name the model's own GGUF.")
    return header


def _read_file(path: Path) -> tuple[dict[str, Any], list[Tensor]]:
    with path.open("rb") as file:
        _check_magic(path, file.read(64))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                metadata, tensors, start = _Parser(data).header()
            except (struct.error, OverflowError, KeyError, ValueError) as error:
                raise HiveError(f"{path} is truncated or damaged inside its header. {AGAIN}") from error
            _check_tensors(path, tensors, start, len(data))
            places = [start + tensor.offset for tensor in tensors]
            samples = [data[place : place + SAMPLE_BYTES] for place in places]
    return metadata, [tensor._replace(sample=sample) for tensor, sample in zip(tensors, samples, strict=True)]


def _check_magic(path: Path, start: bytes) -> None:
    if not start:
        raise HiveError(f"{path} is empty. {AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        raise HiveError(
            f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` in its repository."
        )
    if not start.startswith(b"GGUF"):
        raise HiveError(f"{path} is not a GGUF file. Name a .gguf file, or a folder of safetensors.")
    if len(start) >= 8 and (version := int.from_bytes(start[4:8], "little")) not in (2, 3):
        raise HiveError(
            f"{path} is GGUF version {version}; llama.cpp reads 2 and 3. Convert the model again."
        )


def _check_tensors(path: Path, tensors: list[Tensor], start: int, file_size: int) -> None:
    for tensor in tensors:
        if tensor.type not in UPSTREAM_TYPES or not ggml.ggml_blck_size(tensor.type):
            name = FORK_TYPES.get(tensor.type, "unknown")
            raise HiveError(f"{path} has tensor type {tensor.type} ({name}) in {tensor.name}, {FORK}")
    end = Tensor(file_size - start, "", 0, 0)
    for tensor, following in pairwise([*sorted(tensors), end]):
        room = following.offset - tensor.offset
        # Forks used the same number for groups of 128, which take 34 bytes.
        if tensor.type == Q2_0 and room < tensor.size and 0 <= room - tensor.elements // 128 * 34 < 32:
            raise HiveError(f"{path} has the older Q2_0 (type 42, groups of 128) in {tensor.name}, {FORK}")
    needed = start + max((tensor.offset + tensor.size for tensor in tensors), default=-start)
    if needed > file_size:
        raise HiveError(f"{path} is truncated: it has {file_size:,} of {needed:,} bytes. {AGAIN}")


class _Parser:
    """Walks the header. Reading past the end, or an absurd count, raises at once."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data, self.at = data, 8

    def header(self) -> tuple[dict[str, Any], list[Tensor], int]:
        n_tensors, n_keys = self.count("Q", MOST_ENTRIES), self.count("Q", MOST_ENTRIES)
        metadata = {self.string(): self.value(self.scalar("I")) for _ in range(n_keys)}
        tensors = [self.tensor() for _ in range(n_tensors)]
        alignment, shards = metadata.get("general.alignment", 32), metadata.get("split.count", 0)
        if not isinstance(alignment, int) or alignment < 1 or not isinstance(shards, int):
            raise ValueError("bad layout")
        return metadata, tensors, self.at + -self.at % alignment

    def scalar(self, code: str) -> Any:
        (value,) = struct.unpack_from(f"<{code}", self.data, self.at)
        self.at += struct.calcsize(code)
        return value

    def count(self, code: str, most: int) -> int:
        if (value := int(self.scalar(code))) > most:
            raise ValueError("count out of range")
        return value

    def string(self) -> str:
        length = self.count("Q", min(len(self.data) - self.at - 8, 2**26))
        self.at += length
        return self.data[self.at - length : self.at].decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind != ARRAY:
            return self.string() if kind == STRING else self.scalar(SCALARS[kind])
        kind, length = self.scalar("I"), self.count("Q", 10 * MOST_ENTRIES)
        if kind == STRING:
            for _ in range(length):
                self.at += 8 + struct.unpack_from("<Q", self.data, self.at)[0]
        else:
            self.at += length * struct.calcsize(SCALARS[kind])
        return None

    def tensor(self) -> Tensor:
        name = self.string()
        elements = math.prod(self.scalar("Q") for _ in range(self.count("I", 4)))
        kind = self.scalar("I")
        return Tensor(self.scalar("Q"), name, kind, elements)
