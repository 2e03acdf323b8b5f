"""A routine's report in words: the lines that `learn` prints, and its card."""

from typing import Any

from hive.core.errors import brief
from hive.models.store import DEFAULT_MODEL
from hive.offline import ranking
from hive.offline.learner.card import Report, Table, markdown, rate
from hive.offline.learner.certificate import percent
from hive.offline.learner.labels import MOST_WRONG
from hive.offline.routines import strangers
from hive.offline.routines.teacher_rows import FILE
from hive.routine.classifier import MOST_PREFILLED
from hive.runs.manifest import TRUE_PRECISION

CURVE = "precision.svg"
LITTLE, WEAK = 0.6, 0.8  # a share served, and an accuracy, under which a head is suggested


def word_for(report: Report) -> str:
    """Only a person's key shows an answer to be right."""
    return "agrees" if report.get("teacher") else "right"


def promise(report: Report) -> str:
    test, precision, fields = report["test"], report["precision"], report["test"].get("fields", ["$"])
    teacher = report.get("teacher")
    if len(report["unlearnt"]) == len(fields):
        commonest = report["labels"].get("$", {}).get("commonest")
        answer = f"{commonest['label']!r}" if commonest else "the commonest value"
        return (
            f"It has learnt nothing: these examples do not show it to be better than always answering "
            f"{answer}. So it serves nothing, and gives only its guess. Add examples of every label."
        )
    if report["outcome"] == "UNCERTIFIED":
        what, was = ("the values that it gave", "were") if "lists" in test else ("it", "was")
        fared, share = f"agreed with {teacher}" if teacher else f"{was} right", rate(test["accuracy"])
        return f"Nothing is promised. On the examples, each left out in turn, {what} {fared} for {share}."
    if report["outcome"] == "ON":
        what, each = ("the values in inputs", "In each field, at") if "fields" in test else ("inputs", "At")
        what = "the values that it finds in inputs" if "lists" in test else what
        return (
            f"Serves {test['served']['rate']:.0%} of {what} like these{_shares(report)}. {each} least "
            f"{percent(precision)} of what it serves {f'agrees with {teacher}' if teacher else 'is right'} "
            f"({percent(report['confidence'])} confidence, {test['n']:,} held-out examples)."
        )
    lesser, recalls = report["can_promise"], report["registration"].get("recall", {})
    can = f"can promise about {percent(lesser)}" if lesser else "can promise nothing yet"
    also = f" agreement with {teacher}" * bool(teacher)
    also += "".join(f" and a recall of {percent(share)} for {name!r}" for name, share in recalls.items())
    return (
        f"Cannot promise {percent(precision)}{also} on {test['n']:,} held-out examples, so it abstains and "
        f"gives only its guess. It {can}{' without a recall' * bool(recalls)}. For what you asked, it "
        f"needs at least {report['needs']:,} more {_units(report)}."
    )


def _shares(report: Report) -> str:
    each = [f"{rung['served']['rate']:.0%} by {rung['name']}" for rung, _ in rungs_of(report)]
    return f": {', '.join(each)}" if len(each) > 1 else ""


def rungs_of(report: Report) -> list[tuple[dict[str, Any], dict[str, float]]]:
    """Each with its cost. A classifier's stages take the place of its rung."""
    rungs = list(zip(report["rungs"], report["costs"], strict=True))
    if stages := report.get("stages"):
        costs = ({"seconds": seconds} for seconds in report["costs"][stages["rung"]]["stages"])
        rungs[stages["rung"] : stages["rung"] + 1] = zip(stages["each"], costs, strict=True)
    return rungs


def _on_reading(report: Report) -> list[str]:
    reach, head, test, said = report.get("reach", {}), report.get("head"), report["test"], []
    if reach.get("cut") and report["has_ngrams"]:
        said.append(
            f"The n-grams read each text whole. The encoder reads {reach['tokens']:,} tokens of each input "
            f"column, and {_some(reach['cut'])} of the examples have more."
        )
    if head and head["helps"]:
        said.append(f"The head was fitted on {head['read']:,} examples.")
        if cut := reach["cut_for_head"]:
            said[-1] += (
                f" It reads {MOST_PREFILLED:,} characters, and {_some(cut)} of the examples have more."
            )
    elif head:
        said.append(
            "A head on the language model did not help on these examples, so the routine runs without it."
        )
    elif "stages" in report and test["accuracy"] and len(report["rungs"]) == 1:
        is_weak = test["accuracy"]["rate"] < (report["precision"] or WEAK)
        if is_weak and (test["served"]["rate"] < LITTLE or not report["precision"]):
            said.append(
                "If these labels take judgement, a head on a language model may do better, at about a second "
                f'for each text in doubt. Learn with -m {DEFAULT_MODEL} --instruction "your question".'
            )
    return said


def _some(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _units(report: Report) -> str:
    return "groups of examples" if report["registration"].get("group") else "examples"


def _on_labels(report: Report) -> list[str]:
    said = [
        f"{cost:.0%} of its answers are withheld so that {name} is not served as something else. Add "
        "examples of it, or merge it with another."
        for name, cost in report.get("costly", {}).items()
        if not any(name.endswith(f" at {path}") for path in report["unlearnt"])
    ]
    if unprotected := report.get("unprotected"):
        said.append(f"These have too few examples, and are served as other labels: {', '.join(unprotected)}.")
    missed = [
        f"{name!r} ({figures['as_another']['rate']:.0%})"
        for own in report["labels"].values()
        for name, figures in own["each"].items()
        if figures["as_another"] and figures["as_another"]["low"] > MOST_WRONG
    ]
    if missed and not report["precision"]:
        listed = brief(", ".join(missed), 300)
        said.append(f"These are often served as another label, which --precision prevents: {listed}.")
    return said


def _on_teaching(report: Report) -> list[str]:
    if not (taught := report.get("taught")):
        return []
    said = [TRUE_PRECISION]
    if n := taught.get("unasked"):
        said.append(f"The budget is spent, so it learnt from what it had. {n:,} texts were not asked about.")
    if tokens := taught.get("tokens"):
        said.append(
            f"The teacher took {tokens:,} tokens" + (f" and ${usd:.4g}." if (usd := taught["usd"]) else ".")
        )
    if n := taught["unusable"]:
        held_out = ", and those that are held out count as disagreements" * bool(report["precision"])
        said.append(f"The teacher gave no usable answer for {n:,} rows. They do not train{held_out}.")
    if n := taught["by_people"]:
        said.append(f"{n:,} rows have a person's key, which takes the place of the teacher's.")
    if unread := ", ".join(taught["unread"]):
        said.append(f"These members are neither labels nor spans, so it leaves them out: {unread}.")
    return said


def on_lists(test: dict[str, Any]) -> list[str]:
    if not (lists := test.get("lists")):
        return []
    return [
        f"A list that it serves may lack items. Of those in the keys, it misses {rate(lists['missed'])}. "
        f"Its guesses have an F1 of {lists['f1']:.2f}."
    ]


def remarks(report: Report) -> list[str]:
    said, counts = [promise(report), *_on_teaching(report), *on_lists(report["test"])], report["examples"]
    said += _on_labels(report) if len(report["unlearnt"]) < len(report["test"].get("fields", ["$"])) else []
    lacking = {
        p: n
        for p, n in report.get("uncertified", {}).items()
        if p.removesuffix(" as null") not in report["unlearnt"]
    }
    if report["outcome"] == "ON" and lacking:
        listed = ", ".join(f"{path} ({needs:,})" for path, needs in lacking.items())
        said.append(f"These are withheld, until there are at least so many more {_units(report)}: {listed}.")
    for name, share in report["registration"].get("recall", {}).items() if report["outcome"] == "ON" else ():
        said.append(
            f"At most {percent(1 - share)} of the inputs that are {name!r} are served as another label."
        )
    if 0 < len(report["unlearnt"]) < len(report["test"].get("fields", ())):
        listed = ", ".join(report["unlearnt"])
        said.append(f"These fields are withheld, since it is no better than their commonest value: {listed}.")
    said += [
        f"{rung['name']} serves nothing: too few held-out examples reach it, or it is too often wrong on "
        "them. Add examples, or leave it out."
        for rung in report["rungs"][1:]
        if report["outcome"] == "ON" and not rung["served"]["count"]
    ]
    said += _on_reading(report)
    if report["disputed"]:
        said.append(f"Training texts that recur with different answers are withheld: {report['disputed']:,}.")
    if unaligned := report.get("unaligned"):
        listed = ", ".join(f"{count:,} of {path}" for path, count in unaligned.items())
        said.append(f"These keys could not be aligned with their texts, and count as wrong: {listed}.")
    said += [f"Rows with {why} were left out: {count:,}." for why, count in counts["left_out"].items()]
    said += [
        f"{' and '.join(map(repr, pair))} are learnt as two labels. If they are one, spell them alike."
        for pair in counts.get("alike_labels", ())
    ]
    if report["precision"] and counts["n"] - counts["hard"] > 1.1 * counts["groups"] > 0:
        said.append(
            f"The examples fall into {counts['groups']:,} groups, or sets of duplicates. The certificate "
            "counts each once, and the promise is also tested over all their rows."
        )
    if counts["hard"]:
        hard = "hard cases" if report.get("teacher") else "answers from people or a harvest"
        said.append(f"{counts['hard']:,} {hard} train, and certify nothing.")
    if report.get("spans_fitted_on", counts["train"]) < counts["train"]:
        said.append(f"The tagger had room for {report['spans_fitted_on']:,} of the training examples.")
    if report["stored_texts"]:
        said.append(
            f"The folder holds the text of {report['stored_texts']:,} examples, which a tier is shown."
        )
    return said


def tallied(group: dict[str, Any]) -> list[str]:
    return [rate(group["served"]), rate(group["right"])]


def fields_table(fields: dict[str, Any], word: str) -> Table:
    """The weakest first."""

    def strength(path: str) -> float:
        values = fields[path]["values"]
        return values["right"]["count"] / values["served"]["n"] if values["right"] else 0

    head = ["field", "values served", word, "nulls served", word]
    return head, [
        [p, *tallied(fields[p]["values"]), *tallied(fields[p]["nulls"])] for p in sorted(fields, key=strength)
    ]


def rungs_table(report: Report) -> Table:
    def cost(own: dict[str, float]) -> str:
        tokens, usd = own.get("tokens", 0), own.get("usd", 0)
        more = [f"{tokens:,.0f} tokens"] * bool(tokens) + [f"${usd:.2g}"] * bool(usd)
        return ", ".join(
            [f"{1000 * own['seconds']:,.3g} ms" if own["seconds"] < 1 else f"{own['seconds']:.1f} s", *more]
        )

    return ["rung", "served", word_for(report), "cost of an input"], [
        [r["name"], *tallied(r), cost(c)] for r, c in rungs_of(report)
    ]


def _labels_table(each: dict[str, Any], word: str) -> Table:
    """The least served first."""
    names = sorted(each, key=lambda name: each[name]["recall"]["rate"] if each[name]["recall"] else 2)
    head = ["label", f"precision: {word} when served", "recall: served as itself", "served as another"]
    return head, [[name, *map(rate, each[name].values())] for name in names]


def tables(report: Report) -> dict[str, Table]:
    test, word = report["test"], word_for(report)
    curve = [[f"{point['bar']:.3f}", *tallied(point)] for point in test["curve"]]
    curve += [["as certified", *tallied(test)]] * (report["outcome"] == "ON")
    found: dict[str, Table] = {
        "Precision against the share served": (["confidence from", "served", word], curve)
    }
    found["Rungs"] = rungs_table(report)
    for path, own in report["labels"].items():
        found["Labels" if path == "$" else f"Labels of {path}"] = _labels_table(own["each"], word)
    if "fields" in test:
        found["Fields, the weakest first"] = fields_table(test["fields"], word)
    if lists := test.get("lists"):
        rows = [
            [name, rate(own["right"]), rate(own["missed"]), own["f1"]] for name, own in lists["each"].items()
        ]
        found["Lists"] = (["items", f"{word} when served", "missed", "F1 of the guesses"], rows)
    if weak := report.get("weakest"):
        rows = [[label["label"], rate(label["right"]), label["taken_for"]] for label in weak]
        found["The weakest labels"] = (["label", word, "most often taken for"], rows)
    return found


def card(report: Report) -> str:
    counts, suspects, word = report["examples"], report["suspects"], word_for(report)
    tried = ", ".join(f"{name}: {share:.1%}" for name, share in report.get("cross_validation", {}).items())
    about = {
        "kind": ", ".join(report["kinds"]),
        **({"teacher": teacher} if (teacher := report.get("teacher")) else {}),
        "tiers": " → ".join(report["tiers"]),
        "encoder": f"{report['encoder']}, reading {report['reach']['tokens']:,} tokens of each input column",
        "examples": f"{counts['n']:,} in {counts['groups']:,} groups; {counts['train']:,} train",
        f"{word}, served or not": rate(report["test"]["accuracy"]),
        **{
            f"{word}, by always answering {own['commonest']['label']}{f' at {path}' * (path != '$')}": rate(
                own["commonest"]["right"]
            )
            for path, own in report["labels"].items()
        },
        **strangers.card_rows(report),
        **({"the head's prompt": asked} if (asked := report.get("head", {}).get("instruction")) else {}),
    } | ({f"{word} in cross-validation": tried} if tried else {})
    names = list(dict.fromkeys(name for suspect in suspects for name in suspect))
    listed = [[suspect.get(name, "") for name in names] for suspect in suspects]
    texts = "Besides the texts of examples," if report["stored_texts"] else "It has no example's text, but"
    if report.get("taught", {}).get("kept"):
        texts = f"{FILE} has each text with the teacher's answer, and is not packed. Besides any texts,"
    sections: dict[str, Table | str] = {
        **tables(report),
        "Examples that look mislabelled": (names, listed) if suspects else "None.",
        "The folder": f"{texts} it holds the labels, the fields' names, any options that all tasks "
        "share, and the examples' hashes and vectors. A vector can give away the gist of its text."
        + " It holds hashes of their words and runs of letters too, from which words can be guessed."
        * report["has_ngrams"],
    }
    return markdown(
        "Routine card", remarks(report), about, sections, {CURVE: "Precision against the share served"}
    )


def chart(report: Report) -> str:
    points = (point for point in report["test"]["curve"] if point["right"])
    curve = [
        {"share_served": point["served"]["rate"], "precision": point["right"]["rate"]} for point in points
    ]
    rows = "held out" if report["precision"] else "left out in turn"
    return ranking.chart(
        {rows: {"curve": curve}}, "agrees with the teacher" if report.get("teacher") else "right"
    )
