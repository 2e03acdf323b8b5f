"""Naming models: a hub on loopback, reached with the real client, and an Ollama store."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from checkpoints import save_checkpoint
from huggingface_hub import constants

import hive
from hive.models import naming
from hive.models.store import fetch, find_projector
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


@pytest.mark.parametrize(
    ("files", "wanted", "chosen"),
    [
        ("eagle3-m-Q4_K_M m-MXFP4", "", "m-MXFP4"),
        ("mtp-m-Q8_0 m-Q8_0 MTP/m-mtp-Q8_0", "Q8_0", "m-Q8_0"),
        ("dflash-m-Q4_0 dspark-m-Q4_K_M m-F16", "", "m-F16"),
        ("imatrix m-imatrix imatrix_team m-BF16", "", "m-BF16"),
        ("m-imatrix-Q4_K_M m-F16", "", "m-imatrix-Q4_K_M"),
        ("smtp-helper-Q4_K_M", "", "smtp-helper-Q4_K_M"),
        ("m-imatrix m-imatrix-Q4_K_M m-imatrix-Q8_0", "", "m-imatrix-Q4_K_M"),
        ("mtp-builds/m-MTP-Q8_0 mtp-m-Q8_0", "", "mtp-builds/m-MTP-Q8_0"),
        ("m-Q4_K_M-v2 m-Q5_K_M-v2", "", "m-Q4_K_M-v2"),
        ("m-F16-Q4_0 m-F16 m-BF16", "f16", "m-F16"),
        ("m-mtp-Q4_0 m-Q8_0", "m-mtp-Q4_0.gguf", "m-mtp-Q4_0"),
        ("eagle3-m-Q8_0 m-F16", "Q8_0", None),
        ("mtp-m-Q4_0 imatrix mmproj-F16", "", None),
    ],
)
def test_a_file_that_only_goes_with_a_model_is_not_taken_for_one(files, wanted, chosen):
    names = [f"{name}.gguf" for name in files.split()]
    assert naming.choose_model(names, wanted) == ([f"{chosen}.gguf"] if chosen else [])


def test_a_draft_head_on_disk_is_neither_used_nor_listed(hub, toy, cli):
    hub.files = dict.fromkeys(["eagle3-m-Q8_0.gguf", "m-F16.gguf"], toy.read_bytes())
    fetch("hf:org/repo:eagle3-m-Q8_0.gguf")
    assert fetch("hf:org/repo").path.name == "m-F16.gguf"
    assert [line.split()[0] for line in cli("models")[1].splitlines()[1:]] == ["hf:org/repo:m-F16.gguf"]


@pytest.mark.parametrize(
    ("model", "others", "chosen"),
    [
        ("seer-3-4b-it-q4_0", "mmproj-model-f16-4B", "mmproj-model-f16-4B"),
        ("m-Q4_0", "vision-tower.mmproj-f16", "vision-tower.mmproj-f16"),
        ("m-Q4_0", "mmproj-BF16 mmproj-F32 mmproj-Q8_0", "mmproj-Q8_0"),
        ("Q4/m-Q4_0", "mmproj-F16 Q8/mmproj-Q8_0", "mmproj-F16"),
        ("Q4/m-Q4_0", "mmproj-Q8_0 Q4/mmproj-tower-F16", "Q4/mmproj-tower-F16"),
        ("m-7B-Q4_0", "m-2B-Q4_0 mmproj-m-2B-Q8_0 mmproj-m-7B-F16", "mmproj-m-7B-F16"),
        ("m-7B-Q4_0", "m-2B-Q4_0 mmproj-m-2B-Q8_0", None),
    ],
)
def test_a_repositorys_projector_is_found_and_then_needs_no_network(hub, toy, model, others, chosen):
    hub.files = {f"{name}.gguf": toy.read_bytes() for name in [model, *others.split()]}
    found = find_projector(seer := fetch(f"hf:org/repo:{model}.gguf"))
    assert (found and str(found).partition("org/repo/")[2]) == (chosen and f"{chosen}.gguf")
    hub.requests.clear()
    assert not found or (find_projector(seer), hub.requests) == (found, [])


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


class Ollama:
    def __init__(self, folder):
        self.folder = folder
        (folder / "blobs").mkdir(parents=True)

    def blob(self, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = hashlib.sha256(data).hexdigest()
        (self.folder / f"blobs/sha256-{digest}").write_bytes(data)
        return f"sha256:{digest}"

    def manifest(self, weights, kind="model"):
        return {
            "layers": [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": self.blob(weights)}]
        }

    def link(self, name, digest):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(f"../../../../blobs/{digest.replace(':', '-')}")


@pytest.fixture
def ollama(hub, tmp_path):
    return Ollama(tmp_path / "ollama")


def test_ollamas_newer_layout_comes_first_unless_its_link_dangles(ollama, toy, cli):
    good, stale = (ollama.blob(ollama.manifest(data)) for data in (toy.read_bytes(), b"stale"))
    for name, newer, older in [("a", good, stale), ("b", "sha256:gone", good)]:
        ollama.link(f"manifests-v2/ollama.com/library/{name}/latest", newer)
        ollama.link(f"manifests/registry.ollama.ai/library/{name}/latest", older)
    ollama.link("manifests-v2/hf.co/org/repo/Q4_0", good)
    listed = [line.split()[:2] for line in cli("models")[1].splitlines()[1:]]
    assert sorted(listed) == [
        [f"ollama:{name}", "yes"] for name in ("a:latest", "b:latest", "hf.co/org/repo:Q4_0")
    ]
    assert fetch("ollama:registry.ollama.ai/library/a").path == fetch("ollama:Ollama.com/library/a").path


@pytest.mark.parametrize("inline", [False, True])
def test_of_a_list_of_manifests_the_one_for_llama_cpp_is_taken(ollama, toy, inline):
    ours = ollama.manifest(toy.read_bytes())
    children = [
        {"runner": "mlx", "digest": "sha256:never-pulled"},
        {"runner": "ggml", "digest": ollama.blob(ollama.manifest(b"for Ollama's own engine"))},
        {"runner": "llamacpp", **(ours if inline else {"digest": ollama.blob(ours)})},
    ]
    ollama.link("manifests-v2/ollama.com/library/toy/latest", ollama.blob({"manifests": children}))
    assert fetch("ollama:toy").path.read_bytes() == toy.read_bytes()


@pytest.mark.parametrize("manifest", [b"{", [], {"manifests": [{}]}, {"manifests": 3}, None])
def test_a_manifest_with_no_gguf_says_so(ollama, manifest):
    manifest = ollama.manifest(b"safetensors", "tensor") if manifest is None else manifest
    ollama.link("manifests-v2/ollama.com/library/toy/latest", ollama.blob(manifest))
    with pytest.raises(hive.HiveError, match="names no GGUF weights"):
        fetch("ollama:toy")
