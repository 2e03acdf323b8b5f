"""The socket that a server listens on."""

import socket
from urllib.parse import urlsplit

from hive.core.errors import HiveError
from hive.core.settings import is_loopback


def listen(host: str, port: int) -> socket.socket:
    """Before anything slow, so that a port in use fails at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise HiveError(f"cannot listen on {host}, port {port}: {error.strerror}. See --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each reply waits 40 ms for an ACK
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def names_loopback(host_header: str) -> bool:
    """A page can point its own name at this machine, and would then be of a local server's origin."""
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname)
    except ValueError:
        return False
