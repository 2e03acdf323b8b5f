"""Naming models: a hub on loopback, reached with the real client, and an Ollama store."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from checkpoints import save_checkpoint
from huggingface_hub import constants

import hive
from hive.models.store import fetch
from hive.models.toy import write_toy


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, code, body, length=None, **headers):
        self.send_response(code)
        for name, value in {
            "Content-Length": length or len(body),
            "X-Repo-Commit": "0" * 40,
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path.rpartition("/")[2], self.headers.get("Range")))
        if "/org/repo" not in self.path:
            return self.reply(404, b"{}")
        if self.path.startswith("/api/"):
            listing = {
                "id": "org/repo",
                "sha": "0" * 40,
                "siblings": [{"rfilename": name} for name in hub.files],
            }
            return self.reply(200, json.dumps(listing).encode())
        data = hub.files[self.path.partition("0" * 40 + "/")[2]]
        if self.command == "HEAD":
            return self.reply(200, data, ETag=hashlib.sha256(data).hexdigest())
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if hub.ranges else 0
        return self.reply(206 if hub.ranges else 200, hub.spoil(data[start:]), len(data) - start)

    do_HEAD = do_GET


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests, server.ranges, server.spoil = {}, [], True, lambda data: data
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "theirs"))
        monkeypatch.setenv("HIVE_CACHE", str(tmp_path / "ours"))
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("suffix", "chosen"), [("", "m-Q4_K_M.gguf"), (":q8_0", "big/m.Q8_0.gguf"), (":m-F16.gguf", "m-F16.gguf")]
)
def test_one_file_is_chosen_and_then_needs_no_network(hub, toy, suffix, chosen):
    names = ["m-F16.gguf", "m-BF16.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf", "big/m.Q8_0.gguf"]
    hub.files = dict.fromkeys(names, toy.read_bytes())
    steps = []
    path = fetch(f"hf:org/repo{suffix}", lambda *step: steps.append(step)).path
    assert str(path).endswith(chosen) and steps[-1][1:] == (toy.stat().st_size,) * 2
    hub.requests.clear()
    assert fetch(f"hf:org/repo{suffix}").path == path and hub.requests == []


def test_every_shard_is_downloaded(hub, tmp_path):
    write_toy(tmp_path / "m-Q8_0.gguf", split_max_tensors=15)
    hub.files = {path.name: path.read_bytes() for path in tmp_path.glob("*.gguf")}
    assert len(fetch("hf:org/repo:Q8_0").header.shards) == 3


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(hub, toy, ranges):
    hub.files, hub.ranges, hub.spoil = {"m.gguf": toy.read_bytes()}, ranges, lambda data: data[:1_000_000]
    with pytest.raises(hive.HiveError, match="resumes"):
        fetch("hf:org/repo")
    hub.spoil = lambda data: data
    assert fetch("hf:org/repo").path.read_bytes() == toy.read_bytes()
    assert hub.requests[-1] == ("GET", "m.gguf", "bytes=1000000-")


def test_a_download_that_arrives_damaged_is_not_kept(hub, toy):
    hub.files, hub.spoil = {"m.gguf": toy.read_bytes()}, lambda data: data[:-1] + b"?"
    with pytest.raises(hive.HiveError, match="SHA-256"):
        fetch("hf:org/repo")
    hub.spoil = lambda data: data
    assert fetch("hf:org/repo").path.read_bytes() == toy.read_bytes()


def serve_checkpoint(hub, folder, **options):
    folder.mkdir()
    save_checkpoint(folder, **options)
    hub.files = {path.name: path.read_bytes() for path in folder.iterdir()}


def test_safetensors_are_downloaded_converted_and_listed(hub, tmp_path, cli):
    serve_checkpoint(hub, tmp_path / "source", shards=2)
    code, path, said = cli("pull", "hf:org/repo")
    assert code == 0 and "downloading" in said and "converting" in said
    hub.requests.clear()
    assert str(fetch("hf:org/repo:Q8_0").path) == path.strip()
    assert cli("models")[1].splitlines()[1].split()[:4] == ["hf:org/repo:Q8_0", "yes", "llama", "Q8_0,"]
    assert hub.requests == []


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    serve_checkpoint(hub, tmp_path / "source", model_type="gemma")
    with pytest.raises(hive.HiveError, match="Name a GGUF"):
        fetch("hf:org/repo")
    assert "model.safetensors" not in [name for _, name, _ in hub.requests]


def test_the_hub_librarys_own_cache_is_used(hub, tmp_path):
    repo = tmp_path / "theirs/models--org--repo"
    (repo / "refs").mkdir(parents=True)
    (repo / "refs/main").write_text("abc")
    (repo / "snapshots/abc").mkdir(parents=True)
    assert write_toy(repo / "snapshots/abc/m.gguf") == fetch("hf:org/repo").path and hub.requests == []


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("hf:org/other", "cannot download hf:org/other"),
        ("hf:org/repo", "several files match.*a.gguf, b.gguf"),
        ("hf:org/repo:Q2_K", "no Q2_K.*a.gguf, b.gguf"),
        ("hf:../../etc", "not of the form"),
        ("org/repo", "no model at org/repo.*hf:org/repo"),
        ("ollama:absent", "ollama pull absent"),
        ("http://127.0.0.1:1/v1", "which an endpoint does not give"),
    ],
)
def test_a_wrong_name_says_what_to_try(hub, spec, message):
    hub.files = {"a.gguf": b"", "b.gguf": b""}
    with pytest.raises(hive.HiveError, match=message):
        fetch(spec)


def test_ollamas_store_is_read_and_listed_with_what_will_not_load(hub, tmp_path, toy, cli):
    store = tmp_path / "ollama"
    (store / "blobs").mkdir(parents=True)
    for name, digest, data in [
        ("library/toy/latest", "aa", toy.read_bytes()),
        ("team/cut/1b", "bb", b"GGUF"),
    ]:
        (store / f"blobs/sha256-{digest}").write_bytes(data)
        layers = [
            {"mediaType": "application/vnd.ollama.image.template", "digest": "sha256:00"},
            {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"},
        ]
        (manifest := store / "manifests/registry.ollama.ai" / name).parent.mkdir(parents=True)
        manifest.write_text(json.dumps({"layers": layers}))
    assert fetch("ollama:toy").path == fetch("ollama:Toy:latest").path == store / "blobs/sha256-aa"
    _, good, bad = cli("models")[1].splitlines()
    assert good.split()[:2] == ["ollama:toy:latest", "yes"]
    assert bad.split()[:2] == ["ollama:team/cut:1b", "no"] and "truncated" in bad
