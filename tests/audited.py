"""A proxy's store, made by hand."""

from hive.proxy.records import About, Answer, Drawn, Template
from hive.proxy.store import Store


def job_in(folder, calls, schema=None, owner="a"):
    """Each call is a text, hive's value, and the teacher's if audited. The lowest draw is first."""
    about = About(
        owner, "chat", {}, "family", Template("Ticket: ", "\nQueue?"), "Sort <b>tickets</b>.", schema
    )
    (book := Store.made(folder, "http://127.0.0.1:1/v1").book_for(about)).create(about)
    drawn = [
        Drawn((n + 1) / 1000, text, ours, theirs[0] if theirs else None, bool(theirs))
        for n, (text, ours, *theirs) in enumerate(calls)
    ]
    answers = [Answer(one.text, one.theirs, number=n) for n, one in enumerate(drawn, 1) if one.is_audited]
    book.write({}, answers, drawn)
    return book
