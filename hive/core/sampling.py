"""The rarer ways to steer sampling, under the names that OpenAI and llama-server give them."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from hive.core import validate

MOST_BIASES = 1024
RANGES: dict[str, tuple[float, float]] = {  # whole numbers, where the bounds are
    "top_k": (0, 1_000_000),
    "min_p": (0.0, 1.0),
    "typical_p": (0.0, 1.0),
    "presence_penalty": (-2.0, 2.0),
    "frequency_penalty": (-2.0, 2.0),
    "repeat_penalty": (0.01, 100.0),
    "repeat_last_n": (-1, 1_000_000),
    "top_logprobs": (0, 20),
}


def as_sampling(given: Any) -> dict[str, Any]:
    validate.require(isinstance(given, Mapping | None), "sampling", "a dict", given)
    sampling = dict(given or {})
    for name, value in sampling.items():
        if name == "logit_bias":
            sampling[name] = _as_biases(value)
            continue
        validate.require(name in RANGES, "a name in sampling", f"logit_bias, {', '.join(RANGES)}", name)
        _require_within(name, value, *RANGES[name])
    return dict(sorted(sampling.items()))


def _as_biases(given: Any) -> dict[int, float]:
    are_ids = isinstance(given, Mapping) and all(str(key).isdecimal() and len(str(key)) < 9 for key in given)
    wanted = f"up to {MOST_BIASES:,} token ids, each with a number"
    validate.require(are_ids and len(given) <= MOST_BIASES, "logit_bias", wanted, given)
    for bias in given.values():
        _require_within("logit_bias", bias, -100.0, 100.0)
    return {int(token): bias for token, bias in given.items()}


def _require_within(name: str, value: Any, least: float, most: float) -> None:
    if isinstance(least, int):
        return validate.whole(name, value, least, int(most))
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    validate.require(is_number and least <= value <= most, name, f"from {least:g} to {most:g}", value)
