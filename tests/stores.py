"""A proxy's store, written by hand."""

from contextlib import closing

from hive.core.records import Decision
from hive.proxy.audit import JobAudit
from hive.proxy.records import About, Counts, Drawn, Status, Template
from hive.proxy.store import STATUS, Store


def new_store(folder):
    return Store.made(folder / "calls", "http://127.0.0.1:1/v1")


def add_job(store, instruction="Name the intent.", owner="ann", status=None, **about):
    messages = [{"role": "system", "content": instruction}, {"role": "user", "content": ""}]
    frame = {"model": "large", "temperature": 0, "messages": messages}
    own = {
        "route": "chat",
        "frame": frame,
        "family": instruction,
        "template": Template("Ticket: ", "\nIntent?"),
    }
    book = store.book_for(about := About(owner, instruction=instruction, **own | about))
    book.create(about)
    write_status(book, status or serving())
    return book


def write_status(book, status):
    book.write({"status": STATUS.dump_json(status).decode()})


def judge(book):
    """A person finds hive right on each of three calls, and the upstream on two."""
    theirs = [{"city": city} for city in ("Oslo", "Oslo", "Rome")]
    book.write({}, drawn=[Drawn(n / 9, f"Oslo {n}", theirs[0], one, True) for n, one in enumerate(theirs)])
    with closing(JobAudit(book, 3)) as audit:
        for name in list(audit.waiting):
            audit.record(name, audit.settled(*audit.case(name), Decision("answer", '{"city": "Oslo"}')))


def serving(calls=2000):
    """It served none of its first 1,000 calls, and 80% of the others."""

    def total(n):
        return Counts(n, max(0, n - 1000) * 4 // 5, 200, 194)

    return Status(
        "serving",
        "The routine is proved.",
        counts=total(calls),
        agreed_by_field={"$.city": 199, "$.day": 195},
        examples=1100,
        usage=(500, 10),
        last_call=1.8e9 + calls,
        history=[(1.8e9 + n, total(n)) for n in range(0, calls, 50)],
        events=[(1.8e9 + 1000, 1000, "It began to serve.")],
    )
