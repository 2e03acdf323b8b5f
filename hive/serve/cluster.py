"""Spreads tasks over Ray actors with one engine each.

A task is with one worker at a time, and goes back in the queue only when Ray says that worker is dead.
So each has exactly one result. Only tasks travel: their keys stay with the caller.

A routine's answer depends on the inputs before it, which its watch for drift has seen. So a routine that
needs no language model gets long runs of tasks, each after a replay of those inputs, and answers as it does
in one process. A replay through a language model would cost too much, so any other task travels alone.
"""

import logging
import math
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from hive.api import Hive
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.result import Result
from hive.core.task import Task
from hive.routine.scope import LATEST_GUESSES
from hive.runs.manifest import routine_in

with validate.needing("ray", "--ray"):
    import ray
    from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

MOST_DEATHS = 3  # for each worker, with no task finished in between
RUN = 2000  # tasks
PLACES = ("model", "escalate_to", "gate", "judge", "routine", "encoder")
ONE_PROCESS = ("human", "api", "budget_usd", "budget_tokens", "budget_seconds")


class Parcel(NamedTuple):
    replayed: list[Task]
    tasks: list[Task]


def parcels(tasks: Iterable[Task], size: int, n_replayed: int) -> Iterator[Parcel]:
    left, latest = iter(tasks), deque[Task](maxlen=n_replayed)
    while own := list(islice(left, size)):
        yield Parcel(list(latest), own)
        latest += own


class Worker:
    async def open(self, settings: dict[str, Any]) -> dict[str, Any]:
        self._hive = Hive(**settings)
        return self._hive.runtime.describe()

    async def answer(self, parcel: Parcel) -> list[Result]:
        results = [result async for result in self._hive.amap(parcel.replayed + parcel.tasks)]
        return results[len(parcel.replayed) :]


class Cluster:
    def __init__(
        self, address: str, workers: int | None, settings: dict[str, Any], say: Callable[[str], None]
    ) -> None:
        settings = {name: value for name, value in settings.items() if name != "human" or value}
        if named := [name for name in ONE_PROCESS if name in settings]:
            raise HiveError(f"--{named[0].replace('_', '-')} works within one process, and so not with --ray")
        _connect(address)
        self._say, self.setup = say, dict[str, Any]()
        # For each call in progress: its worker, and its tasks (None while the worker opens its models).
        self._pending: dict[Any, tuple[Any, Parcel | None]] = {}
        self._ready: list[Any] = []
        self._returned: deque[Parcel] = deque()
        self._deaths = 0
        try:
            self._start_all(workers, {name: _absolute(name, value) for name, value in settings.items()})
        except BaseException:
            self.close()
            raise

    def _start_all(self, workers: int | None, settings: dict[str, Any]) -> None:
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        cores = [node["Resources"].get("CPU", 0) for node in nodes if node["Alive"]]
        if not (cores := [n for n in cores if n]):
            raise HiveError("the Ray cluster has no node with a CPU")
        self._size = workers or len(cores)
        to_a_node = math.ceil(self._size / len(cores))
        self._share = min(cores) // to_a_node or math.floor(min(cores) / to_a_node * 1000) / 1000
        self._settings = ({"threads": math.ceil(self._share)} if to_a_node > 1 else {}) | settings
        self._say(f"Starting {self._size} workers, with {self._share:g} of Ray's CPUs each.")
        for _ in range(self._size):
            self._start()
        while not self.setup:
            self._next()

    def _start(self) -> None:
        worker: Any = ray.remote(num_cpus=self._share)(Worker).remote()
        self._pending[worker.open.remote(self._settings)] = worker, None

    def map(self, tasks: Iterable[Task], *, ordered: bool) -> Iterator[Result]:
        """Results come as they finish."""
        assert not ordered
        if routine_in(self.setup) and len(self.setup["models"]) == 1:
            fresh, most_each = parcels(tasks, RUN, LATEST_GUESSES), 1
        else:
            fresh, most_each = parcels(tasks, 1, 0), self.setup["decode"]["slots"]
        results: list[Result] = []
        while True:
            load = Counter(worker for worker, parcel in self._pending.values() if parcel)
            freest: Any = min(self._ready, key=load.__getitem__, default=None)
            has_room = freest and load[freest] < most_each
            if has_room and (parcel := self._returned.popleft() if self._returned else next(fresh, None)):
                self._pending[freest.answer.remote(parcel)] = freest, parcel
                continue
            yield from results  # only now, so that their worker has work meanwhile
            if has_room and not load:
                return
            results = self._next()

    def _next(self) -> list[Result]:
        [call], _ = ray.wait(list(self._pending))
        worker, parcel = self._pending.pop(call)
        try:
            outcome: Any = ray.get(call)
        except RayTaskError as error:
            raise HiveError(f"a worker failed: {error.cause}") from None
        except (RayActorError, OutOfMemoryError) as error:
            self._returned += [parcel] if parcel else []
            if not parcel or worker in self._ready:
                self._replace(worker, error)
            return []
        if not parcel:
            self._add_ready(worker, outcome)
            return []
        self._deaths = 0
        return outcome  # type: ignore[no-any-return]

    def _add_ready(self, worker: Any, setup: dict[str, Any]) -> None:
        self.setup = self.setup or setup
        if any(
            [entry["sha256"] for entry in setup[part]] != [entry["sha256"] for entry in self.setup[part]]
            for part in ("models", "gates")
        ):
            raise HiveError("the workers' models or judges differ. Copy the same files to every node.")
        self._ready.append(worker)

    def _replace(self, worker: Any, error: Exception) -> None:
        self._ready = [other for other in self._ready if other is not worker]
        ray.kill(worker)  # it may only be out of reach
        self._deaths += 1
        if self._deaths > MOST_DEATHS * self._size:
            raise HiveError(f"workers keep dying. The same command resumes. The last: {error}")
        self._say("A worker died. Another is starting, and its tasks go to the rest.")
        self._start()

    def close(self) -> None:
        ray.shutdown()


def _connect(address: str) -> None:
    """hive only joins a cluster: starting one would have Ray ask cloud hosts about this machine."""
    try:
        if address != "auto":  # Ray would keep trying for minutes
            place = urlsplit(address if "://" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("give auto or HOST:PORT")
            socket.create_connection((place.hostname, place.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise HiveError(f"no Ray cluster is at {address} ({error}). `ray start --head` starts one.") from None


def _absolute(name: str, value: Any) -> Any:
    """Workers have another working directory."""
    if isinstance(value, list):
        return [_absolute(name, item) for item in value]
    if name in PLACES and isinstance(value, str) and Path(value).exists():
        return str(Path(value).absolute())
    return value
