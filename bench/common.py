"""What the benchmarks share: models, clocks, and the way that figures are printed."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from hive.models import machine

SMALL, MEDIUM, LARGE = (f"hf:HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))

T = TypeVar("T")
Model = Annotated[str, Option("-m", "--model", metavar="SPEC")]
Limit = Annotated[int | None, Option(min=1, help="Use only the first so many.")]
Count = Annotated[int, Option(min=1)]
Cap = Annotated[int, Option(min=2, help="The most tokens in a draft.")]


def budget(cap: int) -> int:
    """The `max_tokens` that comes to `cap`, since hive doubles a budget that runs out."""
    return cap // 2


def model_path(spec: str) -> Path:
    from hive.models.store import fetch

    return fetch(spec).path


def plain_llama(path: Path) -> Any:
    """llama-cpp-python as its README uses it, but on every core: its default is half of them."""
    from llama_cpp import Llama

    from hive.models.threads import end_team

    class Fair(Llama):
        def create_chat_completion(self, *arguments: Any, **options: Any) -> Any:
            reply = super().create_chat_completion(*arguments, **options)
            end_team()  # as hive does; a team that stays would slow only the other arm
            return reply

    cores = machine.cores()
    return Fair(str(path), n_ctx=2048, n_threads=cores, n_threads_batch=cores, verbose=False)


def timed(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def cpu(work: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    """Likewise, in the processor's time."""
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {machine.cores()} cores"


def spread(values: Sequence[float], form: str = ".2f") -> str:
    """The median and the range."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def percentiles(seconds: Sequence[float]) -> str:
    import numpy as np

    median, p95, p99 = 1000 * np.percentile(seconds, [50, 95, 99])
    return f"median {median:.2f} ms, p95 {p95:.2f}, p99 {p99:.2f}"


def rate(hits: Sequence[bool]) -> str:
    """The share that are true, with its 95% Wilson interval."""
    from hive.offline.scoring import wilson

    if not (interval := wilson(sum(hits), len(hits))):
        return "0/0"
    share, low, high = (100 * value for value in interval.values())
    return f"{sum(hits):,}/{len(hits):,} = {share:.2f}% ({low:.2f} to {high:.2f})"
