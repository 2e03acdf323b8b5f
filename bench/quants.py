"""How far each quantisation's next-token distribution is from the first one's, and how fast it decodes.

The text is worked solutions from a GSM8K file. `hive run --score` compares answers; this is the
more sensitive measure, since every token counts.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
from common import SMOL, hardware

from hive.core.settings import Settings
from hive.engine.context import Chunk, Context
from hive.models.llama import api, tokenize
from hive.models.store import fetch
from hive.offline.rows import read_rows

AT_ONCE = 64


def log_probabilities(context, tokens):
    api.llama_memory_clear(context.memory, False)
    rows = []
    for start in range(0, len(tokens), AT_ONCE):
        chunks = [
            Chunk(0, at, [token], True) for at, token in enumerate(tokens[start : start + AT_ONCE], start)
        ]
        rows += [context.logits(output.row) for output in context.decode(chunks)]
    logits = np.array(rows) - np.max(rows, 1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def tokens_per_second(context, sequences, steps=8):
    api.llama_memory_clear(context.memory, False)
    seconds = []
    for step in range(steps):
        start = time.perf_counter()
        context.decode([Chunk(slot, step, [100 + slot], True) for slot in range(sequences)])
        seconds.append(time.perf_counter() - start)
    return sequences / np.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gsm8k", type=Path)
    parser.add_argument("-m", "--model", default=f"{SMOL}-1.7B-Instruct")
    parser.add_argument("--quants", nargs="+", default=["Q8_0", "Q4_K_M", "Q4_0"])
    parser.add_argument("--limit", type=int, default=6)
    args = parser.parse_args()
    texts = [f"{row['question']}\n{row['answer']}" for _, row in islice(read_rows(args.gsm8k), args.limit)]

    print(f"{args.model}, {hardware()}; ± is two standard errors over tokens")
    print("| type | GB | tokens | KL, nats | same top token | tokens/s, 1 sequence | 16 sequences |")
    reference = None
    for quant in args.quants:
        model = fetch(f"{args.model}:{quant}")
        context = Context(model, Settings(slots=AT_ONCE), repack=True)
        vocab = api.llama_model_get_vocab(context.model)
        found = np.concatenate([log_probabilities(context, tokenize(vocab, text)) for text in texts])
        reference = found if reference is None else reference
        measures = (np.exp(reference) * (reference - found)).sum(1), reference.argmax(1) == found.argmax(1)
        cells = [f"{values.mean():.3f} ± {2 * values.std() / len(values) ** 0.5:.3f}" for values in measures]
        cells += [f"{tokens_per_second(context, sequences):.1f}" for sequences in (1, 16)]
        print(f"| {quant} | {model.header.size / 1e9:.2f} | {len(found)} | {' | '.join(cells)} |", flush=True)
        context.close()


if __name__ == "__main__":
    main()
