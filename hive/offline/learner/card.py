"""The form of a card, and of the figures in it."""

from collections.abc import Mapping, Sequence
from typing import Any

from hive.runs.manifest import as_text, markdown_table

Report = dict[str, Any]
Table = tuple[list[str], list[list[Any]]]


def interval(figure: dict[str, float] | None) -> str:
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**figure) if figure else "-"


def rate(figure: dict[str, float] | None) -> str:
    if not figure:
        return "-"
    exact = figure["count"] / figure["n"]  # its `rate` has been rounded once already
    return "{count} of {n}: {exact:.1%} ({low:.1%} to {high:.1%})".format(**figure, exact=exact)


def markdown(
    title: str,
    remarks: Sequence[str],
    about: Mapping[str, str],
    sections: Mapping[str, Table | str],
    pictures: Mapping[str, str],
) -> str:
    """`pictures` has the caption of each file."""
    parts = [f"# {title}", *map(as_text, remarks), markdown_table(["", ""], about.items())]
    for heading, body in sections.items():
        parts += [f"## {as_text(heading)}", as_text(body) if isinstance(body, str) else markdown_table(*body)]
    parts += [f"![{caption}]({file})" for file, caption in pictures.items()]
    parts.append(
        "Intervals are at 95%. `hive heads verify` recomputes the held-out totals, but no baseline or "
        "interval. `--on` audits them."
    )
    return "\n\n".join(parts) + "\n"
