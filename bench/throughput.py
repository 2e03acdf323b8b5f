"""First drafts: hive with its checks on, llama-server, and a plain Llama() loop.

Every arm gets the same GGUF, threads and token cap, and decodes greedily. All but hive at low effort
get the same messages too.
"""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from common import messages_of, plain_llama
from race import LOOPBACK, llama_server, parser_for, run, with_hive

from hive.models.store import fetch


def request(task, given):
    return {"messages": messages_of(task), "max_tokens": given.cap, "temperature": 0}


def first_draft(result):
    return result.attempts[0].text


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


@contextmanager
def with_plain_loop(path, given):
    with closing(plain_llama(path)) as llama:
        yield lambda tasks: [text_of(llama.create_chat_completion(**request(task, given))) for task in tasks]


@contextmanager
def with_server(path, given, *flags):
    def answer(task):
        body = json.dumps(request(task, given)).encode()
        with LOOPBACK.open(f"{address}/chat/completions", body, timeout=3600) as reply:
            return text_of(json.load(reply))

    with llama_server(path, given, *flags) as address, ThreadPoolExecutor(given.slots) as clients:
        yield lambda tasks: list(clients.map(answer, tasks))


def main():
    parser = parser_for(__doc__, limit=32, rounds=3, turn=1)
    parser.add_argument("--plain", action="store_true", help="also time the Llama() loop, which is slow")
    given = parser.parse_args()
    path = fetch(given.model).path
    arms = {
        "hive, the same messages": partial(with_hive, path, given, first_draft, strategy="reask", repairs=0),
        "hive, effort low": partial(with_hive, path, given, effort="low"),
    }
    if shutil.which(given.server):
        arms["llama-server"] = partial(with_server, path, given)
        arms["llama-server -kvu"] = partial(with_server, path, given, "-kvu", "--cache-ram", "0")
    else:
        print(f"{given.server} was not found, so it is left out. docs/measurements.md says how to build it.")
    if given.plain:
        arms["a Llama() loop"] = partial(with_plain_loop, path, given)
    run(arms, given)


if __name__ == "__main__":
    main()
