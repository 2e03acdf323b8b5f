"""A policy's stated confidence beside a head's, on one evaluation in the routing environment.

    python bench/router.py RUN http://127.0.0.1:8799

RUN is a folder that `vf-eval hive-router` wrote, and the URL is of a `hive serve` with a head for that model.
Each λ is scored at its own best threshold for a perfect teacher, 1 - λ.
"""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from common import hardware, rate

from hive.offline.ranking import auc_interval
from hive.offline.router.report import figures, rollouts
from hive.runs.manifest import markdown_table

LAMBDAS = (0.1, 0.5, 0.9)


def verdict(url, episode):
    """The head reads the reply without its stated confidence. A withheld reply has failed a check."""
    [*_, trace] = episode["traces"]
    reply = trace["nodes"][-1]["message"].get("content") or ""
    if not (answer := re.sub(r"<confidence>.*?</confidence>", "", reply).strip()):
        return 0.0
    body = {"prompt": trace["task"]["data"]["problem"]["question"], "answer": answer}
    with urlopen(f"{url}/v1/verdict", json.dumps(body).encode()) as response:
        return json.load(response)["p_correct"]


def routed(scored, confidences, lam):
    for (problem, outcome), confidence in zip(scored, confidences, strict=True):
        rules = outcome.rules.model_copy(update={"lam": lam, "tau": 1 - lam, "route_mode": "confidence"})
        yield problem, replace(outcome, reading=replace(outcome.reading, confidence=confidence), rules=rules)


def row(found):
    shares = [found[name] for name in ("accuracy", "recall_on_hard", "false_escalations")]
    shown = [one and f"{one['rate']:.0%} ({one['low']:.0%} to {one['high']:.0%})" for one in shares]
    return [f"{found['reward']:.2f}", *shown, f"{found['regret']:.2f} ± {found['regret_margin']:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("url")
    arguments = parser.parse_args()
    scored = [one for one in rollouts(arguments.run, {}) if one]
    episodes = map(json.loads, (arguments.run / "traces.jsonl").read_bytes().splitlines())
    stated = [outcome.reading.confidence for _, outcome in scored]
    head = [verdict(arguments.url, episode) for episode in episodes if episode["ok"]]
    routers = {"stated": stated, "head": head, "never": [1.0] * len(head), "always": [0.0] * len(head)}

    print(hardware())
    levels = np.array([str(problem.difficulty) for problem, _ in scored])
    right = np.array([outcome.reading.right for _, outcome in scored])
    print("right:", rate(right), *(f"\n  {one}: {rate(right[levels == one])}" for one in np.unique(levels)))
    has = np.array([one is not None for one in stated])
    print("stated a confidence:", rate(has))
    questions = np.array([problem.question for problem, _ in scored])[has]
    said, read = np.array(stated)[has].astype(float), np.array(head)[has]
    for name, p in (("stated", said), ("head", read)):
        print(f"{name}: {p.min():.2f} to {p.max():.2f}, mean {p.mean():.2f}", end=", ")
        print("AUROC", auc_interval(right[has], p, questions))
    by_level = np.array([right[levels == one].mean() for one in levels[has]])
    print("the level alone: AUROC", auc_interval(right[has], by_level, questions))
    print("the head's lead:", auc_interval(right[has], read, questions, less=said))
    columns = ["λ", "router", "reward", "accuracy", "wrong ones escalated", "right ones escalated", "regret"]
    rows = [
        [lam, name, *row(figures(list(routed(scored, confidences, lam))))]
        for lam in LAMBDAS
        for name, confidences in routers.items()
    ]
    print(markdown_table(columns, rows))


if __name__ == "__main__":
    main()
