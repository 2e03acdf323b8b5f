"""Writes and reads the file of a judge or a routine, which carries its own checksum.

That shows damage. It is no signature: whoever can change the file can also compute a new one.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from hive.core.errors import HiveError
from hive.core.files import digest

CHECKSUM = "sha256"  # a tensor, since safetensors writes several entries of metadata in no fixed order

Tensors = dict[str, NDArray[Any]]


def with_checksum(about: str, tensors: Tensors) -> bytes:
    """`about` is JSON."""
    return save(tensors | {CHECKSUM: np.frombuffer(_checksum(about, tensors), np.uint8)}, {"hive": about})


def read_checked(path: Path) -> tuple[dict[str, Any], Tensors]:
    """A file from before there were checksums is held to the hash in its folder's report, if it has one."""
    with safe_open(path, "np") as file:
        about = (file.metadata() or {})["hive"]
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (it is no dict)
    if CHECKSUM in tensors:
        is_whole = tensors.pop(CHECKSUM).tobytes() == _checksum(about, tensors)
    else:
        is_whole = _reported(path) in (None, digest(path))
    if not is_whole:
        raise HiveError(
            f"{path} is damaged: it has changed since it was written. Restore it, or make it again."
        )
    return json.loads(about), tensors


def _checksum(about: str, tensors: Tensors) -> bytes:
    sha = hashlib.sha256(about.encode())
    for name, tensor in sorted(tensors.items()):
        sha.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        sha.update(np.ascontiguousarray(tensor).data)
    return sha.digest()


def _reported(path: Path) -> Any:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return json.loads(path.with_name("report.json").read_bytes())["sha256"][path.name]
    return None
