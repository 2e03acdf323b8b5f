"""Shows a comparison: as tables, as one HTML page, and as the best arm's settings."""

import json
from dataclasses import asdict
from typing import Any

from jinja2 import Environment

from hive.cascade.ladder import Cascade
from hive.core.settings import CONFIG_FORMAT, Settings
from hive.offline import ranking
from hive.offline.compare.arms import BASELINE, ORACLE, Arm, Unchecked

Table = tuple[list[str], list[list[str]]]

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hive compare: {{ title }}</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
  table { border-collapse: collapse; margin: 1.5rem 0; display: block; overflow-x: auto }
  th, td { text-align: left; padding: .25rem .7rem; border-bottom: 1px solid #ddd }
  svg { max-width: 100%; height: auto }
</style>
<h1>{{ title }}</h1>
<p>{{ models | join(" → ") }}</p>
<p>{{ conclusion }}</p>
{{ chart | safe }}
{% for head, rows in tables %}<table>
<tr>{% for cell in head %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>
{% endfor %}
<p>Intervals are 95%, over tasks. Seconds and tokens are for one task; counts are over all seeds.</p>
</html>
"""


def tables(summary: dict[str, Any]) -> list[Table]:
    """What each arm achieved, and then how."""
    outcomes = [_outcome(name, arm) for name, arm in summary["arms"].items()]
    workings = [_working(name, arm) for name, arm in summary["arms"].items() if name != ORACLE]
    return [(list(rows[0]), [list(row.values()) for row in rows]) for rows in (outcomes, workings)]


def _outcome(name: str, arm: dict[str, Any]) -> dict[str, str]:
    return {
        "arm": name,
        "served right": "{rate:.1%} ({low:.0%} to {high:.0%})".format(**arm["served_correct"]),
        f"points over {BASELINE}": _lead(arm["against"].get(BASELINE)),
        "precision": "" if arm["precision"] is None else f"{arm['precision']:.0%}",
        "coverage": f"{arm['coverage']:.0%}",
        "AUC": ranking.shown(arm["confidence"]),
        "s/task": f"{arm['seconds']:.2f}",
        "right/s": f"{arm['right_per_second']:.3f}",
    }


def _working(name: str, arm: dict[str, Any]) -> dict[str, str]:
    changes = (f"{step} +{n['mended']} −{n['broken']}" for step, n in arm["changes"].items())
    tested = arm["passed_tests"]
    return {
        "arm": name,
        "first right": f"{arm['first_draft_correct']['rate']:.1%}",
        "cut off": str(arm["first_drafts_truncated"]),
        "caught": str(arm["catches"]),
        "false rejects": str(arm["false_rejects"]),
        "mended, broken": ", ".join(changes),
        "pass visible, fail hidden": f"{arm['passed_tests_but_wrong']} of {tested}" if tested else "",
        "tokens in": f"{arm['tokens_read']:.0f}",
        "out": f"{arm['tokens_written']:.0f}",
    }


def _lead(lead: dict[str, Any] | None) -> str:
    if lead is None:
        return ""
    points, low, high = (100 * lead[name] for name in ("lead", "low", "high"))
    return f"{points:+.1f} ({low:+.1f} to {high:+.1f}){', within noise' * lead['within_noise']}"


def conclusion(summary: dict[str, Any]) -> str:
    best = summary["arms"][summary["best"]]
    level = [name for name, lead in best["against"].items() if lead["within_noise"] and name != ORACLE]
    noise = f" Its accuracy is within noise of: {', '.join(level)}." if level else ""
    errors = max(arm["errors"] for arm in summary["arms"].values())
    faults = f" Up to {errors} of an arm's answers ended in an error; see journal.jsonl." if errors else ""
    extent = f"{summary['n']} tasks and {summary['seeds']} seed{'s' * (summary['seeds'] > 1)}"
    if not best["served_correct"]["rate"]:
        return f"On {extent}, no arm stands out from getting nothing right. See the keys and --kind.{faults}"
    return f"On {extent}, the best arm is {summary['best']}: {best['about']}.{noise}{faults}"


def page(summary: dict[str, Any], title: str, models: list[str]) -> str:
    legend = ["arm", "is"], [[name, arm["about"]] for name, arm in summary["arms"].items()]
    return (
        Environment(autoescape=True)
        .from_string(PAGE)
        .render(
            title=title,
            models=models,
            conclusion=conclusion(summary),
            chart=_chart(summary)
            + ranking.chart({name: arm["confidence"] for name, arm in summary["arms"].items()}),
            tables=[*tables(summary), legend],
        )
    )


def _chart(summary: dict[str, Any]) -> str:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, arm), marker in zip(summary["arms"].items(), "osv^<>DPXp*", strict=False):
        rate, low, high = (100 * value for value in arm["served_correct"].values())
        errors = [[max(rate - low, 0)], [max(high - rate, 0)]]
        axes.errorbar(arm["seconds"], rate, errors, marker=marker, markersize=9, linewidth=0.8, label=name)
    axes.set(xlabel="seconds for a task", ylabel="served and right, %", xlim=(0, None), ylim=(0, None))
    return ranking.as_svg(figure)


def config(arm: Arm, whole: Cascade) -> str:
    """A hive.toml that sets what differs from the defaults."""
    cascade, usual = arm.cascade(whole, 0), asdict(Settings())
    model, *above = (tier.name for tier in cascade.tiers[cascade.lowest :])
    chosen = asdict(cascade.settings) | {"seed": None, "timeout": None}
    if not arm.gated:
        chosen |= {name: usual[name] for name in ("gate", "judge", "shadow", "force_gate", "lambda_")}
    lines = {"version": CONFIG_FORMAT, "model": model, "escalate_to": above} | {
        name.rstrip("_"): value for name, value in chosen.items() if value != usual[name]
    }
    note = "# hive always checks, so it withholds the flagged answers that this arm served.\n"
    return (
        f"# The best arm of `hive compare`, {arm.name}: {arm.about}.\n"
        + note * isinstance(arm.checker, Unchecked)
        + "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in lines.items())
    )
