"""Small heads, made without fitting."""

import numpy as np
from conftest import scripted_model
from scipy.special import expit, logit

from hive.core.kind import KINDS
from hive.core.records import Draft, Usage
from hive.judge.head import FILE, Binding, Head, Upper

NUMBERS = {"number": KINDS["number"].instruction}
BARE_CODE = {"code": KINDS["code"].bare_instruction}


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


def published(width, seed=0):
    random = np.random.default_rng(seed)
    w, mu, sd = random.standard_normal(width) / 9, random.standard_normal(width), 1 + random.random(width)
    return w, mu, sd, 0.3, np.array([1.7, -0.2])


def by_the_formula(x, w, mu, sd, bias, platt):
    return expit(platt[0] * ((x - mu) / sd @ w + bias) + platt[1])


def write_npz_head(path, width):
    sizes = {"L0.5": width, "L0.75": width, "L1": width, "concat": 3 * width}
    arrays = {
        f"ridge_{variant}_{name}": part
        for seed, (variant, size) in enumerate(sizes.items())
        for name, part in zip(["w", "mu", "sd", "bias", "platt"], published(size, seed), strict=True)
    }
    np.savez(path, **arrays, mlp_L1_w=np.zeros(3))
    return path
