"""A proxy's job, with calls to audit."""

from stores import add_job

from hive.proxy.records import Answer, Drawn
from hive.proxy.store import Store


def job_in(folder, calls, schema=None, owner="a"):
    """Each call is a text, hive's value, and the teacher's if audited. The lowest draw is first."""
    book = add_job(Store.made(folder, "http://127.0.0.1:1/v1"), "Sort <b>tickets</b>.", owner, schema=schema)
    drawn = [
        Drawn((n + 1) / 1000, text, ours, theirs[0] if theirs else None, bool(theirs))
        for n, (text, ours, *theirs) in enumerate(calls)
    ]
    answers = [Answer(one.text, one.theirs, number=n) for n, one in enumerate(drawn, 1) if one.is_audited]
    book.write({}, answers, drawn)
    return book
