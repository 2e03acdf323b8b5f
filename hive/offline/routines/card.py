"""A routine's report in words: the lines that `learn` prints, and its card."""

from typing import Any

from hive.offline import ranking
from hive.offline.certificate import RISK, percent
from hive.offline.heads.card import Report, Table, rate
from hive.runs.manifest import as_text, markdown_table

CURVE = "precision.svg"


def promise(report: Report) -> str:
    test, precision = report["test"], report["precision"]
    what = "the values in inputs" if "fields" in test else "inputs"
    if report["outcome"] == "UNCERTIFIED":
        right = rate(test["accuracy"])
        return f"Nothing is promised. On the examples, each left out in turn, it was right for {right}."
    if report["outcome"] == "ON":
        each = "In each field, at" if "fields" in test else "At"
        return (
            f"Serves {test['served']['rate']:.0%} of {what} like these. {each} least {percent(precision)} "
            f"of what it serves is right ({percent(1 - RISK)} confidence, {test['n']:,} held-out examples)."
        )
    lesser = report["can_promise"]
    can = f"can promise about {percent(lesser)}" if lesser else "can promise nothing yet"
    return (
        f"Cannot promise {percent(precision)} on {test['n']:,} held-out examples, so it abstains and gives "
        f"only its guess. It {can}, and needs at least {report['needs']:,} more {_units(report)}."
    )


def _units(report: Report) -> str:
    return "groups of examples" if report["registration"].get("group") else "examples"


def remarks(report: Report) -> list[str]:
    said, counts = [promise(report)], report["examples"]
    if report["outcome"] == "ON" and (lacking := report.get("uncertified")):
        listed = ", ".join(f"{path} ({needs:,})" for path, needs in lacking.items())
        said.append(f"These are withheld, until there are at least so many more {_units(report)}: {listed}.")
    if unaligned := report.get("unaligned"):
        listed = ", ".join(f"{count:,} of {path}" for path, count in unaligned.items())
        said.append(f"These keys could not be aligned with their texts, and count as wrong: {listed}.")
    said += [f"{count:,} rows with {why} were left out." for why, count in counts["left_out"].items()]
    said += [
        f"{' and '.join(map(repr, pair))} are learnt as two labels. If they are one, spell them alike."
        for pair in counts.get("alike_labels", ())
    ]
    if report["precision"] and counts["n"] - counts["hard"] > 1.1 * counts["groups"] > 0:
        said.append(
            f"The examples fall into {counts['groups']:,} groups, or sets of duplicates. The promise counts "
            "each once, however many rows it has."
        )
    if counts["hard"]:
        said.append(f"{counts['hard']:,} answers from people or a harvest train, and certify nothing.")
    if report.get("spans_fitted_on", counts["train"]) < counts["train"]:
        said.append(
            f"The head for spans had room for {report['spans_fitted_on']:,} of the training examples."
        )
    if report["stored_texts"]:
        said.append(
            f"The folder holds the text of {report['stored_texts']:,} examples, which a tier is shown."
        )
    return said


def tallied(group: dict[str, Any]) -> list[str]:
    return [rate(group["served"]), rate(group["right"])]


def fields_table(fields: dict[str, Any]) -> Table:
    """The weakest first."""

    def strength(path: str) -> float:
        values = fields[path]["values"]
        return values["right"]["count"] / values["served"]["n"] if values["right"] else 0

    head = ["field", "values served", "right", "nulls served", "right"]
    return head, [
        [p, *tallied(fields[p]["values"]), *tallied(fields[p]["nulls"])] for p in sorted(fields, key=strength)
    ]


def tables(report: Report) -> dict[str, Table]:
    test = report["test"]
    curve = [[f"{point['bar']:.3f}", *tallied(point)] for point in test["curve"]]
    curve += [["as certified", *tallied(test)]] * (report["outcome"] == "ON")
    found: dict[str, Table] = {
        "Precision against the share served": (["confidence from", "served", "right"], curve)
    }
    if "fields" in test:
        found["Fields, the weakest first"] = fields_table(test["fields"])
    if weak := report.get("weakest"):
        rows = [[label["label"], rate(label["right"]), label["taken_for"]] for label in weak]
        found["The weakest labels"] = (["label", "right", "most often taken for"], rows)
    return found


def card(report: Report) -> str:
    counts, suspects = report["examples"], report["suspects"]
    tried = ", ".join(f"{name}: {share:.1%}" for name, share in report.get("cross_validation", {}).items())
    about = {
        "kind": ", ".join(report["kinds"]),
        "tiers": " → ".join(report["tiers"]),
        "encoder": report["encoder"],
        "examples": f"{counts['n']:,} in {counts['groups']:,} groups; {counts['train']:,} train",
        "right, served or not": rate(report["test"]["accuracy"]),
    } | ({"right in cross-validation": tried} if tried else {})
    sections = ["# Routine card", *map(as_text, remarks(report)), markdown_table(["", ""], about.items())]
    for title, table in tables(report).items():
        sections += [f"## {title}", markdown_table(*table)]
    names = list(dict.fromkeys(name for suspect in suspects for name in suspect))
    listed = markdown_table(names, ([suspect.get(name, "") for name in names] for suspect in suspects))
    texts = "Besides the texts of examples," if report["stored_texts"] else "It has no example's text, but"
    sections += [
        *("## Examples that look mislabelled", listed if suspects else "None."),
        f"![Precision against the share served]({CURVE})",
        "## The folder",
        f"{texts} it holds the labels, the fields' names, any options that all tasks share, and the "
        "examples' hashes and vectors. A vector can give away the gist of its text.",
        "Intervals are at 95%. `hive heads verify` recomputes these figures, and `--on` audits them.",
    ]
    return "\n\n".join(sections) + "\n"


def chart(report: Report) -> str:
    points = (point for point in report["test"]["curve"] if point["right"])
    curve = [
        {"share_served": point["served"]["rate"], "precision": point["right"]["rate"]} for point in points
    ]
    return ranking.chart({"held out" if report["precision"] else "left out in turn": {"curve": curve}})
