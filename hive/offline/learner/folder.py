"""The folder of a judge or a routine: what was promised, what was fitted, and the rows that tested it."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import digest, require_format, write_whole
from hive.judge.head import FILE, FORMAT
from hive.offline.learner.card import Report
from hive.offline.ranking import Array

REGISTRATION, REPORT, CARD = "registration.json", "report.json", "CARD.md"
FROZEN, PROBES = "test.safetensors", "probes.json"
SEALED = (FILE, REGISTRATION, FROZEN, PROBES)  # the report holds their hashes
TOLERANCE = 1e-5


def register(folder: Path, promise: dict[str, Any]) -> None:
    """Stores the promise before any figure is seen. A later fit here must keep it."""
    promise = json.loads(json.dumps({"version": FORMAT, **promise}))
    if (folder / REGISTRATION).exists():
        stored = read_json(folder / REGISTRATION)
        if changed := [name for name in promise | stored if stored.get(name) != promise.get(name)]:
            was = ", ".join(f"{name} {stored.get(name)}" for name in changed)
            raise HiveError(f"{folder} was registered with {was}, which cannot change. Use another folder.")
    elif folder.is_file():
        raise HiveError(f"{folder} is a file. Name a folder.")
    elif folder.exists() and any(folder.iterdir()):
        raise HiveError(f"{folder} holds other files. Use another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / REGISTRATION, json.dumps(promise, indent=2) + "\n")


def seal(
    folder: Path,
    fitted: bytes,
    frozen: dict[str, Array],
    report: Report,
    shown: Mapping[str, str | bytes],
    probes: Sequence[dict[str, Any]] = (),
) -> Report:
    """`shown` is the card and its pictures. The report goes last, so a crash leaves a folder that fails."""
    evidence: dict[str, str | bytes] = {
        FROZEN: save(frozen, {"version": str(FORMAT)}),
        PROBES: json.dumps({"version": FORMAT, "probes": probes}) + "\n",
    }
    for name, content in [(FILE, fitted), *evidence.items(), *shown.items()]:
        write_whole(folder / name, content)
    report = {"version": FORMAT, **report, "sha256": {name: digest(folder / name) for name in SEALED}}
    write_whole(folder / REPORT, json.dumps(report, indent=2) + "\n")
    return read_json(folder / REPORT)


def verified(
    folder: Path, recomputed: Callable[[Path, Report], tuple[Report, list[str]]], min_auc: float | None
) -> Report:
    """`recomputed` gives the frozen rows' figures, and where they refute the promise or the report."""
    if min_auc is not None:
        validate.require(isinstance(min_auc, int | float) and 0 <= min_auc <= 1, "min_auc", "0 to 1", min_auc)
    report = read_json(folder / REPORT)
    problems = [
        f"{name} is not the file that the report was written for"
        for name in SEALED
        if not (folder / name).is_file() or digest(folder / name) != report.get("sha256", {}).get(name)
    ]
    found, stored = {"auc": None, "n": 0}, report.get("auc")
    try:
        found, faults = recomputed(folder, report)
        problems += faults
    except (HiveError, KeyError, ValueError, IndexError, TypeError) as error:
        problems.append(f"the AUC cannot be recomputed: {error}")
    if (value := found["auc"]) is None:
        if stored is not None:
            problems.append(f"there is no AUC, and the report says {stored}")
    elif not isinstance(stored, float | int) or not abs(value - stored) <= TOLERANCE:
        problems.append(f"the AUC is {value:.4f}, and the report says {stored}")
    if value is not None and min_auc is not None and value < min_auc:
        problems.append(f"the AUC is {value:.4f}, below the {min_auc} that was asked for")
    return {"ok": not problems, **found, "stored_auc": stored, "problems": problems}


def misreported(claims: Mapping[str, tuple[Any, Any]]) -> list[str]:
    """From what the report says of each thing, and what is so."""
    return [
        f"the {name} is {brief(str(true), 80)}, and the report says {brief(str(said), 80)}"
        for name, (said, true) in claims.items()
        if said != true
    ]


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
        raise HiveError(f"{path.parent} has no {path.name}, so it is no whole judge or routine") from None
    except (ValueError, TypeError, RecursionError):
        raise HiveError(f"{path} is damaged: it is not a JSON object") from None
    require_format(path, stored.get("version"), FORMAT)
    return stored
