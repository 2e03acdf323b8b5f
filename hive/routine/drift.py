"""Whether a run's inputs have moved away from a routine's examples."""

from collections.abc import Sequence

# Without drift, each typicality is as likely as any other. So many more than these shares lie under them.
MARGINS = {0.05: 0.07, 0.5: 0.2}
ERRORS = 3  # standard ones, that it must also pass


def drift(typicalities: Sequence[float], examples: int) -> str | None:
    """Says so in words. It sees only the inputs: answers that change for the same inputs need an audit."""
    n = len(typicalities)
    for usual, margin in MARGINS.items() if n >= 5 else ():
        found = sum(typicality < usual for typicality in typicalities) / n
        noise = (usual * (1 - usual) * (1 / n + 1 / examples)) ** 0.5
        if found - usual > max(margin, ERRORS * noise + 1 / n):
            return (
                f"The inputs have drifted from the routine's examples: {found:.0%} are as unusual as only "
                f"{usual:.0%} of those were. Its figures may not hold; `hive heads verify --on` audits them."
            )
    return None
