"""The environment's arguments, which are also its flags in `vf-eval`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hive.core.errors import HiveError, brief

MOST_ITEMS = 100_000

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e6)]


class Source(BaseModel):
    """Which problems there are, and how well the teacher answers them."""

    dataset_source: Literal["synthetic", "countdown", "table"] = "synthetic"
    n_items: int = Field(90, ge=1, le=MOST_ITEMS)
    seed: int = 0
    difficulty: str = "mix"
    oracle_acc: Share = 1.0
    teacher_run: Path | None = None
    teacher_tasks: Path | None = None

    @model_validator(mode="after")
    def _has_one_teacher(self) -> Self:
        is_table = self.dataset_source == "table"
        if not is_table == bool(self.teacher_run) == bool(self.teacher_tasks):
            raise ValueError("dataset_source table, teacher_run and teacher_tasks go together")
        if is_table and self.oracle_acc != 1:
            raise ValueError("oracle_acc is for a simulated teacher, and a table has a real one")
        return self


class Rules(BaseModel):
    """What a reply must state, and what it earns."""

    model_config = ConfigDict(extra="forbid")

    route_mode: Literal["confidence", "explicit"] = "confidence"
    confidence_first: bool = False
    tau: Share = 0.5
    lam: Amount = 0.5
    c_base: Amount = 0.0
    c_frontier: Amount = 1.0
    credit_own_accuracy: bool = False
    escalation_credit: Amount = 1.0
    turn_credit: bool = False

    @property
    def decides_first(self) -> bool:
        return self.confidence_first or self.turn_credit


@contextmanager
def checking_arguments() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        why = "there is no such argument" if fault["type"] == "extra_forbidden" else fault["msg"]
        name = f"{fault['loc'][-1]}={brief(repr(fault['input']), 80)}: " if fault["loc"] else ""
        raise HiveError(name + why.removeprefix("Value error, ")) from None
