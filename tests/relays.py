"""The proxy's relay in a thread of the test's process, and a desk that is scripted."""

import asyncio
import threading
from functools import partial
from types import SimpleNamespace

import openai

from hive.core.sockets import address_of, listen
from hive.proxy.desk import Ticket
from hive.proxy.keys import Keys
from hive.proxy.relay import Relay


class ScriptedDesk:
    """Answers each call that it may with `local`, and remembers what it was told."""

    def __init__(self, local=None):
        self.ended = []
        self.local, self.taken, self.settled, self.referred = local, [], [], []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def take(self, owner, call, may_answer):
        self.taken.append(SimpleNamespace(owner=owner, call=call, may_answer=may_answer))
        return Ticket(
            local=self.local if may_answer else None,
            settle=self.settled.append,
            end=partial(self.ended.append, call),
        )

    def refer(self, owner, reply_id):
        self.referred.append((owner, reply_id))


class Relayed:
    """Enters the desk, and serves it in front of `upstream_url`."""

    def __init__(self, upstream_url, desk, salt=b"salt"):
        self.desk, self.keys, self._listener = desk, Keys(salt), listen("127.0.0.1", 0)
        self.relay = Relay(upstream_url, self.keys, desk)
        self.origin, self.port = address_of(self._listener), self._listener.getsockname()[1]
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        ready = threading.Event()

        async def run():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            try:
                async with self.desk, self.relay.serving(self._listener):
                    ready.set()
                    await self._stop.wait()
            finally:
                ready.set()

        self._thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self.stop()
        self._thread.join()

    def stop(self):
        if self._thread.is_alive() and not self._stop.is_set():
            self._loop.call_soon_threadsafe(self._stop.set)

    def client(self, key="sk-a", **options):
        return openai.OpenAI(base_url=self.url, api_key=key, max_retries=0, **options)
