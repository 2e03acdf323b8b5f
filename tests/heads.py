"""Small heads, made without fitting."""

import numpy as np
from conftest import scripted_model
from scipy.special import logit

from hive.core.kind import KINDS
from hive.core.records import Draft, Usage
from hive.judge.head import FILE, Binding, Head, Upper

NUMBERS = {"number": KINDS["number"].instruction}


def save(folder, head):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FILE).write_bytes(head.to_bytes())
    return folder


def scripted_head(folder, feature="mean@2", outcome="ON", upper=None, writer="tier0", kinds=NUMBERS, **bound):
    """It reads the logit that `believed` hides in a draft, and flags below 0.2."""
    binding = Binding(writer and scripted_model(writer), kinds=kinds, **bound)
    uppers = (Upper(scripted_model("tier1"), *upper),) if upper else ()
    return save(folder, Head((feature,), np.eye(8)[0], 0.0, 0.2, outcome, binding, uppers))


def believed(p, text="Final answer: 7"):
    return Draft(text, usage=Usage(5, 0, 3, 0.5), states=np.full((3, 2, 8), logit(p), np.float32))
