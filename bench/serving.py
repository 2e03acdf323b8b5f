"""The same tasks through `hive serve` and the openai client, and through the `map` that `hive run` uses."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from openai import DefaultHttpxClient, OpenAI
from race import parser_for, run, with_hive

from hive.models.store import fetch


@contextmanager
def with_server(path, given):
    def answer(task):
        extension = {"hive": {"kind": task.kind, "tests": task.tests, "prelude": task.prelude}}
        reply = client.chat.completions.create(model="hive", messages=task.messages, extra_body=extension)
        return reply.choices[0].message.content

    with TemporaryDirectory() as folder:
        (config := Path(folder, "hive.toml")).write_text(
            f"slots = {given.slots}\nmax_tokens = {given.cap // 2}"
        )
        command = [sys.executable, "-m", "hive", "serve", "--port", "0", "-m", path, "--config", config]
        with (
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
            ThreadPoolExecutor(given.clients) as clients,
        ):
            try:
                address = re.search(r"http://\S+/v1", server.stderr.readline())[0]
                http = DefaultHttpxClient(trust_env=False)
                client = OpenAI(base_url=address, api_key="none", timeout=3600, http_client=http)
                yield lambda tasks: list(clients.map(answer, tasks))
            finally:
                server.terminate()


def main():
    parser = parser_for(__doc__, limit=48, rounds=3, turn=1)
    parser.add_argument("--clients", type=int, default=8)
    given = parser.parse_args()
    path = fetch(given.model).path
    served = f"hive serve, {given.clients} clients"
    run({"hive run": partial(with_hive, path, given), served: partial(with_server, path, given)}, given)


if __name__ == "__main__":
    main()
