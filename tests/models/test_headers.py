"""Bad and fork-only files are exceptions that name the cause, and this process lives."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.models.header import read_header
from hive.models.toy import write_toy


def retyped(path, toy, kind):
    """A copy in which the first tensor claims another type."""
    data = bytearray(toy.read_bytes())
    struct.pack_into("<I", data, data.index(b"token_embd.weight") + len("token_embd.weight") + 4 + 16, kind)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda good: b"", "is empty"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (lambda good: b"<html>Sign in</html>", "not a GGUF"),
        (lambda good: good[: len(good) // 2], "truncated: it has"),
        (lambda good: good[:300], "inside its header"),
        (lambda good: b"GGUF", "inside its header"),
        (lambda good: good[:4] + b"\1" + good[5:], "version 1"),
        (lambda good: good[:8] + b"\xff" * 8 + good[16:], "inside its header"),
    ],
)
def test_a_damaged_file_names_its_cause(tmp_path, toy, content, cause):
    (path := tmp_path / "m.gguf").write_bytes(content(toy.read_bytes()))
    with pytest.raises(hive.HiveError, match=cause):
        hive.Hive(path)


@pytest.mark.parametrize(("kind", "name"), [(36, "I2_S"), (142, "PQ2_0"), (143, "PTQ1_0"), (4, "unknown")])
def test_a_fork_only_tensor_type_is_named(tmp_path, toy, kind, name):
    with pytest.raises(hive.HiveError, match=f"{kind} .{name}.*fork"):
        hive.Hive(retyped(tmp_path / "m.gguf", toy, kind))


def test_the_older_q2_0_with_groups_of_128_is_told_from_upstreams(tmp_path):
    def add(writer):
        writer.add_tensor(
            "extra", np.zeros(256 * 256 // 128 * 34, np.int8), raw_shape=(256, 256), raw_dtype=42
        )

    with pytest.raises(hive.HiveError, match=r"groups of 128.*fork"):
        hive.Hive(write_toy(tmp_path / "m.gguf", adjust=add))


def test_shards_load_by_any_one_name_and_a_missing_one_is_named(tmp_path, toy):
    write_toy(tmp_path / "m.gguf", split_max_tensors=15)
    first, second, third = sorted(tmp_path.glob("*.gguf"))
    with hive.Hive(second) as sharded, hive.Hive(toy) as whole:
        assert np.array_equal(sharded.states(["abc"]), whole.states(["abc"]))
    third.unlink()
    with pytest.raises(hive.HiveError, match="shard 3 of 3 is missing"):
        hive.Hive(first)
    with pytest.raises(hive.HiveError, match="one shard of 3"):
        hive.Hive(first.rename(tmp_path / "renamed.gguf"))


@pytest.mark.parametrize(
    ("architecture", "adjust", "cause"),
    [
        ("novel", lambda writer: None, "unknown model architecture"),
        ("llama", lambda writer: writer.tensors[0].pop("blk.1.attn_q.weight"), "blk.1.attn_q.weight"),
        ("llama", lambda writer: writer.add_expert_count(10**6), "crashes on.*GGML_ASSERT"),
    ],
)
def test_what_llama_cpp_refuses_or_aborts_on_is_an_exception(tmp_path, architecture, adjust, cause):
    with pytest.raises(hive.HiveError, match=cause):
        hive.Hive(write_toy(tmp_path / "m.gguf", architecture, adjust=adjust))


def test_a_bad_upper_tier_fails_before_any_task(tmp_path, toy):
    with pytest.raises(hive.HiveError, match="there is no model at"):
        hive.Hive(toy, escalate_to=[tmp_path / "absent.gguf"])


@given(st.lists(st.tuples(st.integers(0, 7000), st.integers(0, 255)), max_size=4), st.integers(0, 9000))
def test_any_damage_to_a_header_is_a_hive_error(tmp_path_factory, toy, changes, length):
    with toy.open("rb") as file:
        data = bytearray(file.read(9000))
    for place, byte in changes:
        data[place] = byte
    (path := tmp_path_factory.getbasetemp() / "fuzzed.gguf").write_bytes(data[:length])
    with pytest.raises(hive.HiveError):
        read_header(path)
