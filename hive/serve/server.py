"""Binds the server's socket, and runs it until a signal has drained it."""

import signal
import socket
from collections.abc import Mapping

import uvicorn

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.settings import KEY_VARIABLE, is_loopback
from hive.serve.board import Board
from hive.serve.routes import Routes


def listening(host: str, port: int, key: str) -> socket.socket:
    """Before any model loads, so that a port in use fails at once."""
    if not key and not is_loopback(host):
        raise HiveError(
            f"other machines could reach {host!r}, so set {KEY_VARIABLE} to a key for clients to send"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise HiveError(f"cannot listen on {host}, port {port}: {error.strerror}. See --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each reply waits 40 ms for an ACK
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    def __init__(self, hives: Mapping[str, Hive], board: Board, key: str, queue: int) -> None:
        self._admission = app = Routes(hives, board, key, queue).app
        super().__init__(
            uvicorn.Config(app, lifespan="off", ws="none", log_level="warning", access_log=False)
        )
        self._board = board

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._admission.draining = True
        self._board.queue.stop()
        await super().shutdown(sockets)


def serve(listener: socket.socket, hives: Mapping[str, Hive], board: Board, key: str, queue: int) -> None:
    server = Server(hives, board, key, queue)
    # uvicorn raises the signal again once it has drained, and a clean drain should exit with 0.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
