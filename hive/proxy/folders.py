"""Finds the job that a user means by a folder."""

from pathlib import Path

from hive.core.errors import HiveError
from hive.proxy.store import Book, Store, is_store


def book_at(folder: Path) -> Book | None:
    """The folder is a job's, or a store that has only one. None if it is no part of a store."""
    if not is_store(folder):
        whole = folder.resolve()
        return Store(whole.parent).book(whole.name) if is_store(whole.parent) else None
    if not (books := Store(folder).books()):
        raise HiveError(f"{folder} has no job yet. Send more calls through its proxy.")
    if len(books) > 1:
        listed = "".join(f"\n  {book.folder}  {book.about.title}" for book in books)
        raise HiveError(f"{folder} has {len(books)} jobs. Name the folder of one:{listed}")
    return books[0]
