"""Counts the requests that went upstream by their reasons, so that a proxy which saves nothing says why."""

import warnings
from typing import Literal

Why = Literal["unread", "new_key", "no_job", "job"]

LONG_RUN = 500  # requests in a row with one reason
REMARKS: dict[Why, str] = {
    "unread": "none was a chat or responses call for one answer to a text",
    "new_key": "each had a new key. A cookie, query or header that changes with every call may be the cause",
    "no_job": "none is of a job, which takes at least 48 different texts, with labels or spans as answers",
}


class Passes:
    def __init__(self) -> None:
        self.counts: dict[Why, int] = dict.fromkeys([*REMARKS, "job"], 0)
        self._last, self._run = "", 0

    def count(self, why: Why) -> None:
        self.counts[why] += 1
        self._last, self._run = why, self._run + 1 if why == self._last else 1
        if self._run == LONG_RUN and why in REMARKS:
            warnings.warn(f"The last {LONG_RUN} requests only passed: {REMARKS[why]}.", stacklevel=1)
