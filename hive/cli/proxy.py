"""`hive proxy`: stands in front of an endpoint, and takes over the calls that it can prove."""

import asyncio
import logging
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from typer import Argument, Exit, Option

from hive.cli.output import say
from hive.core import sockets, validate
from hive.core.errors import HiveError
from hive.core.settings import is_loopback

if TYPE_CHECKING:
    from hive.proxy.fitter import FitRequest, FitResult

LOCK = "proxy.lock"
PROMISE = "Promise that this share of hive's answers agrees with the upstream's."
MODEL = "Adds a head on this model for labels, and reads spans with it. It may be the encoder."
PRICE = "The upstream's dollars for a million tokens in and out, as 0.15/0.60, to show the money saved."


def proxy(
    url: Annotated[str, Argument(help="The upstream's base URL, as https://api.openai.com/v1.")],
    store: Annotated[Path, Option(metavar="DIR", help="A private folder for the jobs and their routines.")],
    precision: Annotated[float, Option(metavar="P", help=PROMISE)] = 0.95,
    port: Annotated[
        int, Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")
    ] = 8798,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    model: Annotated[str | None, Option("--model", "-m", metavar="SPEC", help=MODEL)] = None,
    encoder: Annotated[str | None, Option(metavar="SPEC", help="Default: all-MiniLM-L6-v2.")] = None,
    threads: Annotated[int | None, Option(min=1, max=512, help="CPU threads for the models.")] = None,
    price: Annotated[str | None, Option(metavar="IN/OUT", help=PRICE)] = None,
) -> None:
    """Stand in front of an endpoint, and take over the calls that hive is proved to answer alike."""
    with validate.needing("proxy", "hive proxy"):
        from hive.proxy import console
        from hive.proxy.desk import Desk, Setup
        from hive.proxy.forwarding import base_url
        from hive.proxy.keys import Keys
        from hive.proxy.ledger import LOG
        from hive.proxy.relay import Relay, signalled
        from hive.proxy.store import Store

    url = base_url(url)
    validate.precision(precision, "--precision")
    if price is not None:
        validate.price(price)

    LOG.addHandler(logging.StreamHandler())
    LOG.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module="hive.routine")  # its advice on drift is for a run

    async def run(listener: socket.socket, opened: Store) -> None:
        keys, address = Keys(opened.salt), sockets.address_of(listener)
        async with Desk(opened, Setup(precision, model, encoder, threads), _fit) as desk:
            relay, stop = Relay(url, keys, desk), signalled()
            async with relay.serving(listener, console.routes(opened, keys, price, relay.passes)):
                say(f"Give your clients the base URL {address}/v1, in place of {url}")
                say(f"The console is at {address}/cascade#{opened.token}")
                await stop.wait()

    with sockets.listen(host, port) as listener:
        _refuse_own(url, listener)
        opened = Store.made(store, url)
        try:
            with _only_proxy(store):
                asyncio.run(run(listener, opened))
        except asyncio.CancelledError:  # by a second signal
            raise Exit(130) from None


def _fit(request: "FitRequest") -> "FitResult":
    """In the learner's own process, so that the one which passes calls never loads what fitting needs."""
    from hive.offline.routines.refitting import fit

    return fit(request)


def _refuse_own(url: str, listener: socket.socket) -> None:
    """Each call would go round for ever."""
    upstream, (host, port) = urlsplit(url), listener.getsockname()[:2]
    is_everywhere = host in ("0.0.0.0", "::")
    is_here = upstream.hostname == host or (
        is_loopback(upstream.hostname) and (is_everywhere or is_loopback(host))
    )
    if is_here and (upstream.port or (443 if upstream.scheme == "https" else 80)) == port:
        raise HiveError(f"{url} is this proxy's own address. Give the upstream's URL, or another --port.")


@contextmanager
def _only_proxy(store: Path) -> Iterator[None]:
    try:
        held = FileLock(store / LOCK, mode=0o600).acquire(blocking=False)
    except Timeout:
        raise HiveError(f"another `hive proxy` is using {store}. Stop it, or use another --store.") from None
    with held:
        yield
