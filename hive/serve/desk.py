"""The console's own routes."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.responses import RedirectResponse, Response

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.records import Decision
from hive.serve.admission import Refusal
from hive.serve.answering import Answering
from hive.serve.board import Board
from hive.serve.chat import Chat
from hive.serve.tools import BadArguments

CONSOLE = Path(__file__).with_name("console")
PAGE_POLICY = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


class Decided(BaseModel):
    id: str
    action: str
    text: str = ""


class Desk:
    def __init__(
        self, hives: Mapping[str, Hive], board: Board, answering: Callable[[Chat], Answering]
    ) -> None:
        self._board = board
        names = [tier.name for tier in next(iter(hives.values())).runtime.cascade.tiers]
        self.gets: dict[str, Callable[..., Any]] = {
            "/": lambda: RedirectResponse("cascade"),
            "/cascade": partial(_file, "index.html", "text/html"),
            "/cascade/console.js": partial(_file, "console.js", "text/javascript"),
            "/cascade/console.css": partial(_file, "console.css", "text/css"),
            "/cascade/state": lambda: board.state() | {"tiers": names},
        }
        self.posts: dict[str, Callable[[bytes], Awaitable[Any]]] = {"/cascade/decide": self._decide}

    async def _decide(self, body: bytes) -> dict[str, Any]:
        try:
            decided = Decided.model_validate_json(body)
            was_open = self._board.decide(decided.id, Decision(decided.action, decided.text))
        except (ValidationError, HiveError) as error:
            raise BadArguments(error) from None
        if not was_open:
            raise Refusal(404, "no_such_case", "that case has been decided, or has timed out")
        return {"status": "ok"}


def _file(name: str, media_type: str) -> Response:
    return Response((CONSOLE / name).read_bytes(), headers=PAGE_POLICY, media_type=media_type)
