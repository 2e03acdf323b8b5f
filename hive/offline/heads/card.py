"""A judge's report in words: the lines that `fit` prints, and its card."""

from hive.judge.head import TOOLS
from hive.offline.heads.examples import BASELINES
from hive.offline.learner.card import Report, Table, interval, markdown, rate


def outcome(report: Report) -> str:
    budget, confidence = (f"{100 * report['registration'][name]:g}%" for name in ("budget", "confidence"))
    if precision := report["registration"].get("precision"):
        budget = f"{100 * precision:g}%"
    if report["outcome"] == "ON" and precision:
        return (
            f"ON: from p = {report['threshold']:.3f}, it serves {report['served']} of "
            f"{report['certified_on']} test answers. At least {budget} of what it serves is right, "
            f"at {confidence} confidence."
        )
    if report["outcome"] == "ON" and report["kinds"] == [TOOLS]:
        return (
            f"ON: below p = {report['threshold']:.3f} no tool is called. That stops at most {budget} of the "
            f"calls that are wanted, at {confidence} confidence, on requests like these."
        )
    if report["outcome"] == "ON" and report["registration"]["reads"] == "question":
        return "ON: it ranks questions better than chance. It flags nothing, so it has no budget."
    if report["outcome"] == "ON":
        return (
            f"ON: below p = {report['threshold']:.3f}, at most {budget} of right answers are flagged, "
            f"at {confidence} confidence, on tasks like these."
        )
    if report["outcome"] == "OFF":
        return f"OFF: {report['reason']}."
    return f"Needs {report['needs']} more examples to certify {budget} at {confidence}: {report['reason']}."


def remarks(report: Report) -> list[str]:
    said = [outcome(report)]
    if routing := report.get("routing"):
        ours, alone = routing["all"], routing["references"]["upper tier alone"]
        if alone["accuracy"]["rate"] >= ours["accuracy"]["rate"] and alone["cost"] <= ours["cost"]:
            said.append(
                "On these tasks the upper tier alone was at least as accurate and as fast as the ladder."
            )
    return said


def performance_table(report: Report) -> Table:
    groups = {"all": report["test"]} | ({"no check failed": report["silent"]} if "silent" in report else {})
    head = ["answers", "n", "AUC", "wrong ones caught", "right ones flagged", "calibration error"]
    if report.get("kinds") == [TOOLS]:
        head = ["requests", "n", "AUC", "no call where none fits", "no call where one fits", head[-1]]
    return head, [
        [name, group["n"], interval(group["auc"]), rate(group["caught"]), rate(group["false_flags"]), error]
        for name, group in groups.items()
        for error in ["-" if group["calibration_error"] is None else f"{group['calibration_error']:.3f}"]
    ]


def baselines_table(report: Report) -> Table:
    return ["score", "AUC", "the judge's lead"], [
        [BASELINES[name], interval(baseline["auc"]), interval(baseline["lead"])]
        for name, baseline in report["baselines"].items()
    ]


def tables(report: Report) -> dict[str, Table]:
    head, baselines = baselines_table(report)
    control = ["the judge, refitted on shuffled labels", f"{report['shuffled_auc'] or 0.5:.3f}", "-"]
    found: dict[str, Table] = {
        "Test split": performance_table(report),
        "Baselines": (head, [*baselines, control]),
    }
    return found | (_routing_tables(report["routing"]) if "routing" in report else {})


def _routing_tables(routing: Report) -> dict[str, Table]:
    head = ["tasks", "n", "hard ones escalated", "easy ones escalated", "regret", "AUROC"]
    rows = [
        [
            *(name, group["n"], rate(group["recall_on_hard"]), rate(group["false_escalations"])),
            *(f"{group['regret']:.3f} ± {group['regret_margin']:.3f}", interval(group["auroc"])),
        ]
        for name, group in ({"all": routing["all"]} | routing["by_difficulty"]).items()
    ]
    routers = {"the judge": routing["all"]} | routing["references"]
    served = [[name, rate(router["accuracy"]), f"{router['cost']:.2f}"] for name, router in routers.items()]
    about = "{model}: {accuracy:.1%} right, at {cost:.2f} times the cost".format(**routing["upper"])
    return {
        f"Routing to {about}": (head, rows),
        f"Routers at λ = {routing['lambda']}": (["router", "served right", "time, in first drafts"], served),
    }


def card(report: Report) -> str:
    sizes = ", ".join(f"{n} {split}" for split, n in report["splits"].items())
    about = {
        "writer": report["writer"] or "any",
        "judge": report["judge"] or "none",
        "kinds of task": ", ".join(report["kinds"]) or "any",
        "reads": ", ".join(report["features"]),
        "regularisation": f"C = {report['C']:g}",
        "answers": f"{sizes}, split by question",
        "data": ", ".join(f"SHA-256 {source['sha256'][:12]}" for source in report["sources"]) or "arrays",
    }
    pictures = {"curves.png": "ROC, reliability, and risk against coverage"}
    pictures |= {"routing.png": "Accuracy against cost as λ varies"} if "routing" in report else {}
    return markdown("Judge card", remarks(report), about, tables(report), pictures)


def imported_card(report: Report) -> str:
    said = f"It flags below p = {report['threshold']:.3f}. That is its publisher's threshold, uncertified."
    about = {"imported for": report["judge"] or "no named model", "reads": ", ".join(report["features"])}
    return markdown("Judge card", [said], about, {"Test split": performance_table(report)}, {})
