"""Applies any subset of a reply's changes to a file. Everything else stays byte for byte."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import libcst as cst

from hive.jobs import grafts
from hive.jobs.changes import BRANCHES, Change, changes_to
from hive.jobs.removals import removals
from hive.jobs.source import printed, shallow, tree_of, with_newline
from hive.jobs.swaps import swaps


class Edit:
    """Raises `Uneditable` if the code or the reply cannot be read."""

    def __init__(
        self,
        code: str,
        reply: str,
        named: Collection[str] = (),
        missing: Collection[str] = (),
        unwanted: Collection[str] = (),
        is_users: bool = True,
    ) -> None:
        """A new method that comes without its class goes to a class in `named`.

        The file imports the `missing` names from modules that lack them. `unwanted` ones may be removed.
        If the file `is_users`, what a rewrite omits is kept. In a file that the job began, it is not.
        """
        self._code, self._tree, self._is_users = code, tree_of(code), is_users
        theirs = tree_of(with_newline(reply.lstrip("\n"), self._tree.default_newline))
        with shallow():
            if self._tree.body:
                self.changes = list(changes_to(self._tree, theirs.visit(_Reindent()), named, is_users))
                self.changes += [*swaps(self._tree, theirs, missing), *removals(self._tree, theirs, unwanted)]
            else:
                self.changes = [Change("add", ("",), theirs, self._tree, partial(grafts.contents, theirs))]

    def applied(self, taken: Collection[Change]) -> str:
        """The code with these changes, and with whatever else of the reply they use."""
        taken, fresh = set(taken), set(taken)
        swapped_in = {name for change in taken if change.verb == "swap" for name in change.gives}
        additions = [change for change in self.changes if change.verb != "swap"]
        while fresh:
            used = {name for change in fresh for name in change.uses} - swapped_in
            fresh = {change for change in additions if not used.isdisjoint(change.gives)} - taken
            taken |= fresh
        if not self._is_users:  # a decorator that a rewrite leaves out goes too
            rewritten = {change.target for change in taken if change.verb == "rewrite"}
            drops = (change for change in self.changes if change.verb == "drop")
            taken |= {drop for drop in drops if drop.target in rewritten}
        taken -= {change for change in taken if change.verb == "import" and swapped_in & {*change.gives}}
        ordered = [change for change in self.changes if change in taken]
        ordered.sort(key=lambda change: (-change.n_below, change.verb != "import"))
        with shallow():
            return printed(self._tree.visit(_Graft(ordered, self._tree.default_indent)), self._code)


class _Reindent(cst.CSTTransformer):
    """Clears each block's indent, so that LibCST prints it with the file's. Strings are untouched."""

    def leave_IndentedBlock(self, original_node: Any, updated_node: cst.IndentedBlock) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=None)


class _Graft(cst.CSTTransformer):
    def __init__(self, changes: Sequence[Change], indent: str) -> None:
        self._changes, self._indent = changes, indent

    def on_visit(self, node: cst.CSTNode) -> bool:
        return isinstance(node, (cst.Module, cst.ClassDef, *BRANCHES))

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        for change in self._changes:
            if change.target is original_node:
                updated_node = change.graft(updated_node)
                if isinstance(original_node, cst.FunctionDef):
                    updated_node = grafts.closed_like(original_node, self._indent, updated_node)
        return updated_node
