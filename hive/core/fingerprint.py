"""Recognises a model's weights, whatever the file is called and wherever it was converted."""

import hashlib
import json
from dataclasses import dataclass

SAMPLE_BYTES = 4
LEAST_ALIKE = 0.9


@dataclass(frozen=True)
class Fingerprint:
    """A file's hash would not do: metadata varies, and compilers round the odd weight differently.

    So the first bytes of every tensor are kept, which in a quantised one hold a block's scale. Nearly
    all of them survive another conversion, and few survive training.
    """

    name: str
    architecture: str
    quantisation: str
    n_layers: int
    width: int
    samples: str  # in hex, with a space between tensors, in the order of their names
    wording: str  # a hash of how a text is put to the model: see `wording_of`

    @property
    def size(self) -> int:
        """In proportion to the work of a token. An endpoint's is 0."""
        return self.n_layers * self.width**2

    def same_weights(self, other: "Fingerprint") -> bool:
        ours, theirs = self.samples.split(), other.samples.split()
        return (
            (self.architecture, self.quantisation, len(ours))
            == (other.architecture, other.quantisation, len(theirs))
        ) and sum(map(str.__eq__, ours, theirs)) >= LEAST_ALIKE * len(ours)

    def matches(self, other: "Fingerprint") -> bool:
        return self.same_weights(other) and self.wording == other.wording

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture} {self.quantisation})"


def wording_of(rules: object, thinking: bool = False) -> str:
    """`rules` are a language model's chat template, or all that makes an encoder's vectors."""
    return hashlib.sha256(json.dumps((rules, thinking)).encode()).hexdigest()[:16]
