"""The folder of a head or a routine: the head, what was promised before it was fitted, and its test data."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from hive.core.errors import HiveError
from hive.core.files import digest, require_format, write_whole
from hive.judge.head import FILE, FORMAT
from hive.offline.ranking import Array

REGISTRATION, REPORT, CARD = "registration.json", "report.json", "CARD.md"
FROZEN, PROBES = "test.safetensors", "probes.json"
SEALED = (FILE, REGISTRATION, FROZEN, PROBES)  # the report holds their hashes


def register(folder: Path, promise: dict[str, Any]) -> None:
    """Stores the promise before any figure is seen. A later fit here must keep it."""
    promise = json.loads(json.dumps({"version": FORMAT, **promise}))
    if (folder / REGISTRATION).exists():
        stored = read_json(folder / REGISTRATION)
        if changed := [name for name in promise | stored if stored.get(name) != promise.get(name)]:
            was = ", ".join(f"{name} {stored.get(name)}" for name in changed)
            raise HiveError(f"{folder} was registered with {was}, which cannot change. Use another folder.")
    elif folder.is_file():
        raise HiveError(f"{folder} is a file. Name a folder for the head.")
    elif folder.exists() and any(folder.iterdir()):
        raise HiveError(f"{folder} holds files, and no head. Use another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / REGISTRATION, json.dumps(promise, indent=2) + "\n")


def seal(
    folder: Path, head: bytes, frozen: dict[str, Array], probes: list[dict[str, Any]], report: dict[str, Any]
) -> dict[str, Any]:
    """Writes the head and its evidence. The report goes last, so a crash leaves a folder that fails."""
    write_whole(folder / FILE, head)
    write_whole(folder / FROZEN, save(frozen, {"version": str(FORMAT)}))
    write_whole(folder / PROBES, json.dumps({"version": FORMAT, "probes": probes}) + "\n")
    report = {"version": FORMAT, **report, "sha256": {name: digest(folder / name) for name in SEALED}}
    write_whole(folder / REPORT, json.dumps(report, indent=2) + "\n")
    return read_json(folder / REPORT)


def frozen(folder: Path) -> dict[str, Array]:
    try:
        return load_file(folder / FROZEN)
    except (OSError, SafetensorError) as error:
        raise HiveError(f"{FROZEN} cannot be read ({error})") from None


def is_routine(folder: Path) -> bool:
    return (folder / REGISTRATION).is_file() and bool(read_json(folder / REGISTRATION).get("routine"))


def read_json(path: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise HiveError(f"{path.parent} has no {path.name}, so it is not a whole head's folder") from None
    except (ValueError, TypeError, RecursionError):
        raise HiveError(f"{path} is damaged: it is not a JSON object") from None
    require_format(path, stored.get("version"), FORMAT)
    return stored
