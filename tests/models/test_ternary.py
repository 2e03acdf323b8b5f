"""Ternary files run, and stay mapped so that processes share them."""

import re
from pathlib import Path

import numpy as np
import pytest
from toys import distance, weights_of

import hive
from hive.core.settings import Settings
from hive.engine.context import Chunk, Context
from hive.engine.local import ladder
from hive.models.llama import ggml
from hive.models.store import fetch
from hive.models.toy import write_toy

TYPES = {"F16": 1, "Q4_0": 2, "TQ1_0": 34, "TQ2_0": 35, "Q2_0": 42}


def write_ternary(path, name, sign=1):
    """Every matrix in the blocks holds only -1/16, 0 and 1/16, which each of these types stores exactly."""
    weights, kind = weights_of("llama"), TYPES[name]
    matrices = [key for key in weights if key.startswith("blk.") and weights[key].ndim == 2]
    ternary = {key: np.round(weights.pop(key) * 16).clip(-1, 1) * np.float32(sign / 16) for key in matrices}

    def add(writer):
        for key, matrix in ternary.items():
            packed = np.empty(matrix.size // ggml.ggml_blck_size(kind) * ggml.ggml_type_size(kind), np.int8)
            ggml.ggml_quantize_chunk(kind, matrix.ctypes.data, packed.ctypes.data, 0, *matrix.shape, None)
            writer.add_tensor(key, packed, raw_shape=matrix.shape, raw_dtype=kind)

    return write_toy(path, weights=weights, adjust=add)


def logits(path):
    context = Context(fetch(path), Settings(), repack=False)
    outputs = context.decode(
        [Chunk(slot, 0, list(text), True) for slot, text in enumerate([b"a bee", b"hives hum"])]
    )
    rows = np.stack([context.logits(output.row) for output in outputs])
    context.close()
    return rows


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return logits(write_ternary(tmp_path_factory.mktemp("twin") / "f16.gguf", "F16"))


@pytest.mark.parametrize("name", ["TQ1_0", "TQ2_0", "Q2_0"])
def test_logits_match_the_f16_twin(tmp_path, twin, name):
    path = write_ternary(tmp_path / "t.gguf", name)
    assert fetch(path).header.main_type == name
    # The weights are exact; what differs is that these kernels round activations to 8 bits.
    assert distance(logits(path), twin) < 0.05
    with hive.Hive(path, max_tokens=2) as h:
        assert h.ask("hi").usage.completion_tokens == 4


def test_other_weights_do_not_match_the_twin(tmp_path, twin):
    assert distance(logits(write_ternary(tmp_path / "t.gguf", "TQ2_0", sign=-1)), twin) > 0.5


def mapped_kilobytes(pid, path):
    """What a process has resident of a file, and its proportional share of that."""
    entries = re.findall(
        rf"{path}\n.*?^Rss: +(\d+).*?^Pss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.S | re.M
    )
    return np.array(entries, int).sum(0)


def test_a_second_process_shares_the_pages(tmp_path, python):
    path = write_ternary(tmp_path / "t.gguf", "TQ2_0")
    code = "import hive, sys; h = hive.Hive(sys.argv[1]); h.ask('hi', max_tokens=2); print('ready'); input()"
    first = python(code, path)
    assert first.stdout.readline() == "ready\n"
    resident, share = mapped_kilobytes(first.pid, path)
    assert share == resident > 0.9 * path.stat().st_size / 1024
    assert python(code, path).stdout.readline() == "ready\n"
    assert mapped_kilobytes(first.pid, path)[1] <= 0.55 * resident


def test_ternary_and_oversized_files_are_not_repacked(tmp_path, monkeypatch):
    plain, ternary = (fetch(write_ternary(tmp_path / f"{name}.gguf", name)) for name in ("Q4_0", "TQ2_0"))
    monkeypatch.setattr("hive.models.machine.memory", lambda: 3 * plain.header.size)
    assert [tier.repack for tier in ladder([ternary, plain, plain], Settings())] == [False, True, False]


def test_batches_of_repacked_weights_are_whole_tiles_and_no_sequence_starves(tmp_path, batches):
    with hive.Hive(write_ternary(tmp_path / "q.gguf", "Q4_0"), max_tokens=10, gpu_layers=0) as h:
        assert [r.usage.completion_tokens for r in h.map("a" * n for n in range(1, 8))] == [20] * 7
    sizes = [sum(len(chunk.tokens) + len(chunk.guessed) for chunk in batch) for batch in batches]
    assert all(size < 4 or size % 4 == 0 for size in sizes) and sizes[5:8] == [8, 8, 8]
    assert len({chunk.slot for batch in batches[5:8] for chunk in batch}) == 7
