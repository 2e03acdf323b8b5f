"""`hive run --ray`, on a real local cluster."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from conftest import until
from huggingface_hub.constants import HF_HUB_CACHE
from routines import TICKETS, read_table, write_table

from hive.offline import learn


@pytest.fixture(scope="module")
def cluster():
    """Its address, its environment, and the process that all of it descends from."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # short, for Ray's sockets
        # Without this file, Ray asks cloud metadata hosts where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        only_loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        env = os.environ | only_loopback | token | {"HOME": home, "PYTHONUNBUFFERED": "1"}
        env["HF_HUB_CACHE"] = HF_HUB_CACHE  # where the encoder already is
        flags = f"--port={port} --temp-dir={home} --num-cpus=2 --object-store-memory={80 << 20}"
        command = f"start --head --block --include-dashboard=false --node-ip-address=127.0.0.1 {flags}"
        ray = Path(sys.executable).with_name("ray")
        with subprocess.Popen([ray, *command.split()], env=env, stdout=subprocess.PIPE, text=True) as head:
            try:
                assert any("Ray runtime started" in line for line in head.stdout)
                yield f"127.0.0.1:{port}", env, psutil.Process(head.pid)
            finally:
                for process in [*psutil.Process(head.pid).children(recursive=True), head]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def command_for(cluster, folder, n, *flags):
    (folder / "tasks.jsonl").write_text("".join(f'{{"prompt": "task {i}"}}\n' for i in range(n)))
    return [sys.executable, "-m", "hive", "run", "tasks.jsonl", "--ray", cluster[0], "--workers", "2", *flags]


def test_a_worker_killed_mid_run_loses_no_task_and_doubles_none(cluster, endpoint, tmp_path):
    release = threading.Event()

    def echo(body):
        if len(mock.bodies) > 40:
            release.wait(120)
        return body["messages"][0]["content"]

    mock = endpoint(echo)
    command = command_for(cluster, tmp_path, 200, "-m", mock.url, "--out", "out", "--no-human")
    with subprocess.Popen(command, cwd=tmp_path, env=cluster[1], stderr=subprocess.PIPE, text=True) as run:
        try:
            until(lambda: len(mock.bodies) >= 56)  # a worker now holds 16 tasks
            asking = (p for p in cluster[2].children(recursive=True) if p.name().startswith("ray::Worker"))
            victim = max(
                asking, key=lambda p: sum(c.raddr[1:] == (mock.server_port,) for c in p.net_connections())
            )
            victim.send_signal(signal.SIGKILL)
            release.set()
            assert "A worker died" in run.communicate(timeout=120)[1] and run.returncode == 0
        finally:
            run.kill()
    items = [json.loads(line)["item"] for line in (tmp_path / "out/journal.jsonl").read_text().splitlines()]
    assert Counter((item["id"], item["answer"]) for item in items) == {
        (i + 1, f"task {i}"): 1 for i in range(200)
    }
    assert len(mock.bodies) > 200


def test_workers_with_real_engines_write_the_bundle_that_one_process_writes(cluster, toy, cli, tmp_path):
    def bundle(name):
        report, manifest = (
            json.loads((tmp_path / name / f).read_text()) for f in ("report.json", "manifest.json")
        )
        drafts = [(item["id"], item["verdict"], len(item["attempts"])) for item in report["items"]]
        return sorted(path.name for path in (tmp_path / name).iterdir()), drafts, manifest | {"machine": None}

    flags = "-m", str(toy), "--max-tokens", "2"
    subprocess.run(
        command_for(cluster, tmp_path, 40, *flags, "--out", "many"), cwd=tmp_path, env=cluster[1], check=True
    )
    assert cli("run", tmp_path / "tasks.jsonl", *flags, "--out", tmp_path / "one")[0] == 0
    assert bundle("many") == bundle("one")


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--ray", "local"], "give auto or HOST:PORT"),
        (["--ray", "local", "--budget-usd", "0"], "--budget-usd works within one process"),
        (["--workers", "2"], "--workers needs --ray"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(cli, tmp_path, flags, says):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "a"}')
    code, _, err = cli("run", tasks, "--out", tmp_path, *flags)
    assert code == 2 and says in err


def test_a_routine_gives_the_same_table_on_workers_though_its_inputs_drift(cluster, tmp_path):
    learn(TICKETS, tmp_path / "routine", 0.9)
    texts = [row["text"] for row in read_table(TICKETS)[:150]]
    texts += [f"Sent from the help desk of Lamp & Co, in reply to your letter: {text}" for text in texts[:60]]
    write_table(tmp_path / "in.csv", [{"text": text} for text in texts])
    main = "import hive.cli, hive.serve.cluster as cluster; cluster.RUN = 45; hive.cli.main()"
    inbox, tables = [sys.executable, "-c", main, "run", "in.csv", "--routine", "routine"], []
    for out, more in (("here", []), ("there", ["--ray", cluster[0], "--workers", "2"])):
        subprocess.run([*inbox, "--out", out, *more], cwd=tmp_path, env=cluster[1], check=True, timeout=200)
        rows = read_table(tmp_path / out / "results.csv")
        tables.append([(row["text"], row["answer"], "drifted" in row["reason"]) for row in rows])
    assert tables[0] == tables[1]
    assert any(answer for _, answer, _ in tables[0]) and any(drifted for *_, drifted in tables[0])
