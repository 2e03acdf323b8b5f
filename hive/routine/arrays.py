"""Arrays as members of a stored record. Its JSON holds a number for each, and safetensors the data."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator


def _take(name: Any, info: Any) -> NDArray[np.float32]:
    if not np.isfinite(array := info.context[name].astype(np.float32)).all():
        raise ValueError("its weights are not all finite")
    return np.asarray(array)


def _put(array: NDArray[Any], info: Any) -> str:
    info.context[name := str(len(info.context))] = np.ascontiguousarray(array, np.float32)
    return name


Array = Annotated[NDArray[Any], PlainValidator(_take), PlainSerializer(_put)]
