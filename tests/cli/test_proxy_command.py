"""`hive proxy`: what it refuses, and the real process from its start to a drain."""

import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import pytest
from conftest import until
from upstream import Raw, Upstream

URL = "https://api.example.com/v1"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["api.example.com"], "http or https URL"),
        ([f"{URL}?key=a"], "takes no password, query"),
        *(([URL, "--precision", given], "from 0.5 to 0.9999") for given in ("95", "1", "0", "nan")),
        ([URL, "--price", "cheap"], "price must be"),
    ],
)
def test_bad_input_is_refused_before_a_store_is_made(cli, tmp_path, words, message):
    code, _, said = cli("proxy", *words, "--store", tmp_path / "calls", "--port", 0)
    assert code == 2 and message in said and not (tmp_path / "calls").exists()


def test_a_port_in_use_and_its_own_address_are_refused(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = "--store", tmp_path / "calls", "--port", (port := taken.getsockname()[1])
        assert "cannot listen" in cli("proxy", URL, *words)[2]
    assert "own address" in cli("proxy", f"http://localhost:{port}", *words)[2]


def test_it_passes_calls_holds_its_store_and_drains_on_sigterm(cli, tmp_path):
    def post(url):
        body = b'{"messages": [{"role": "user", "content": "Is it?"}]}'
        with urlopen(
            Request(f"{url}/chat/completions", body, {"Authorization": "Bearer sk-secret"})
        ) as reply:
            return reply.headers["x-hive-served-by"], reply.read()

    with Upstream() as upstream, ThreadPoolExecutor(1) as client:
        words = ["proxy", upstream.origin, "--store", str(tmp_path / "calls"), "--port", "0"]
        with subprocess.Popen(
            [sys.executable, "-m", "hive", *words], stderr=subprocess.PIPE, text=True
        ) as run:
            try:
                url, console = (re.search(r"http://[^\s,]+", run.stderr.readline())[0] for _ in range(2))
                assert "another `hive proxy` is using" in cli(*words)[2]
                page, token = console.split("#")
                asked = Request(
                    page.replace("cascade", "metrics"), None, {"Authorization": f"Bearer {token}"}
                )
                assert urlopen(asked).headers["x-hive-served-by"] == "local" and not upstream.requests
                upstream.script.append(Raw(200, (go := threading.Event(), 0.2, b"at last")))
                posted = client.submit(post, url)
                until(lambda: upstream.requests)
                run.send_signal(signal.SIGTERM)
                go.set()
                assert (posted.result(), run.wait(), run.stderr.read()) == (("upstream", b"at last"), 0, "")
            finally:
                run.kill()
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
