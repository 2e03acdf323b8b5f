"""Sends made-up tickets through `hive proxy` to a stand-in for a paid model, and shows who answers them."""

import csv
import json
import random
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from openai import OpenAI

with Path(__file__).with_name("tickets.csv").open(encoding="utf-8") as file:
    TEAMS = {row["text"]: row["label"] for row in csv.DictReader(file)}
QUESTION = {"role": "system", "content": "Which team should take this ticket? Answer with one word."}


class PaidModel(BaseHTTPRequestHandler):
    """It knows each ticket's team, and takes 20 ms to say so."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        team = next(team for text, team in TEAMS.items() if text in asked["messages"][-1]["content"])
        choice = {"index": 0, "message": {"role": "assistant", "content": team}, "finish_reason": "stop"}
        time.sleep(0.02)
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": "paid", "choices": [choice]}).encode())

    def log_message(self, *_):
        pass


def send_a_hundred(client):
    """Each has an order number of its own, so that none is a repeat. Returns how many hive answered."""
    n_local = n_agreed = 0
    for text in random.choices(list(TEAMS), k=100):
        ticket = {"role": "user", "content": f"{text} #{random.randrange(10**5, 10**6)}"}
        reply = client.chat.completions.with_raw_response.create(model="paid", messages=[QUESTION, ticket])
        if reply.headers["x-hive-served-by"] == "local":
            n_local += 1
            n_agreed += reply.parse().choices[0].message.content == TEAMS[text]
    print(
        f"{'#' * (n_local // 2):.<50} hive answered {n_local} of 100, and {n_agreed} of those agree",
        flush=True,
    )
    return n_local


upstream = ThreadingHTTPServer(("127.0.0.1", 0), PaidModel)
threading.Thread(target=upstream.serve_forever, daemon=True).start()
command = f"hive proxy http://127.0.0.1:{upstream.server_port}/v1 --precision 0.9 --port 0 --store".split()
print(*command, store := sys.argv[1] if sys.argv[1:] else "calls", flush=True)
with subprocess.Popen([sys.executable, "-m", *command, store], stderr=subprocess.PIPE, text=True) as proxy:
    try:
        if not (url := re.search(r"base URL (\S+),", said := proxy.stderr.readline())):
            sys.exit(said)
        threading.Thread(target=sys.stderr.writelines, args=[proxy.stderr], daemon=True).start()
        client = OpenAI(base_url=url[1], api_key="made-up")  # the only change to a program
        if not any(send_a_hundred(client) > 80 for _ in range(50)):
            sys.exit(f"hive did not take the job over. `hive store {store} --json` says why.")
        send_a_hundred(client)
    finally:
        proxy.terminate()
