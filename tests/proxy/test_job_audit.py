"""The audit of a proxy's job: hive's true precision, and the teacher's."""

import json
import signal
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from audited import job_in

from hive.core.errors import HiveError
from hive.proxy.audit import JobAudit, figures
from hive.proxy.records import Drawn

CALLS = [
    ("lost card", "card", "card"),
    ("late parcel", "card", "post"),
    ("card fee", "fee", "card"),
    ("hello", "card", None),
    ("no parcel", "post"),
    ("new card", "card", "fee"),  # after one that was not audited, so it is no fair sample of the teacher
    ("lost card", "card"),
]


def case_of(server, action="", text=""):
    state = server.http.post("/cascade/case", json={}).json()
    if action:
        decision = {"id": state["case"]["id"], "action": action, "text": text}
        state = server.http.post("/cascade/decide", json=decision).json()
    return state


def counts(found):
    return [(found[who]["count"], found[who]["n"]) for who in ("hive", "teacher")]


def test_one_judgement_gives_both_precisions_and_outranks_the_teacher(serve, tmp_path):
    book = job_in(tmp_path, CALLS)
    with closing(JobAudit(book, 100)) as audit:
        server = serve([], review=audit)
        assert figures(book) is None and case_of(server)["waiting"] == 6
        book.write({}, drawn=[Drawn(1e-9, "a later call", "fee", "fee", True)])
        assert counts(case_of(server, "keep")["audit"])[0] == (1, 1)  # its repeat is not yet reached
        for label in (" Post", "fee", "small  talk", "post", "card"):
            state = case_of(server, "answer", label)
        assert state["case"] is None and state["audit"] == figures(book)
    assert counts(figures(book)) == [(5, 7), (2, 4)]
    assert figures(book)["differing"] == {"hive": 1, "teacher": 1, "neither": 1}
    assert "only that 95% agree" in figures(book)["said"][-2]
    taught = {one.text: one.value for one in book.examples()}
    assert (taught["late parcel"], taught["card fee"], taught["hello"]) == ("post", "fee", "small talk")
    with closing(JobAudit(book, 100)) as audit:
        assert len(audit) == 1 and counts(figures(book)) == [(5, 7), (2, 4)]
        audit.undo()
        assert len(audit) == 2 and "new card" not in book.judged() and counts(figures(book))[0] == (3, 5)
    book.forget()
    assert [path.name for path in tmp_path.iterdir()] == ["store.json"] and figures(book) is None


@pytest.mark.parametrize(
    "pair", [("card", "post"), ({"city": "Oslo"}, {"city": "Rome"}), (["a"], ["b", "a"])]
)
def test_a_case_is_the_same_whichever_answer_was_the_teachers(pair, serve, tmp_path):
    shown = []
    for number, values in enumerate([pair, pair[::-1]]):
        with closing(JobAudit(job_in(tmp_path / str(number), [("Oslo to Rome", *values)]), 1)) as audit:
            shown.append(case_of(serve([], review=audit)))
    assert shown[0] == shown[1] and all(json.dumps(value) in json.dumps(shown[0]) for value in pair)


def test_an_object_must_fit_the_schema_and_each_field_has_both_figures(serve, tmp_path):
    schema = {"type": "object", "properties": {"city": {"type": "string"}, "seats": {"type": "integer"}}}
    book = job_in(tmp_path, [("a dozen to Oslo", {"city": "Oslo", "seats": 1}, {"seats": 12})], schema)
    with closing(JobAudit(book, 1)) as audit:
        server = serve([], review=audit)
        for typed in ('{"city": 5}', "[1]", '{"city": {"city": "Oslo"}', '{"seats": NaN}'):
            assert "error" in case_of(server, "answer", typed) and not book.judged()
        fields = case_of(server, "answer", '{"city": "Oslo", "seats": "a dozen"}')["audit"]["fields"]
    assert book.judged() == {"a dozen to Oslo": {"city": "Oslo", "seats": 12}}
    assert counts(fields["seats"]) == [(0, 1), (1, 1)] and fields["city"]["hive"]["count"] == 1
    assert fields["city"]["teacher"] is None and fields["city (empty)"]["teacher"]["count"] == 0


def test_a_job_that_is_forgotten_meanwhile_stays_forgotten(serve, tmp_path):
    with closing(JobAudit(book := job_in(tmp_path, CALLS), 3)) as audit:
        with pytest.raises(HiveError, match="another `hive review`"):
            JobAudit(book, 3)
        book.forget()
        assert "cannot be used" in case_of(serve([], review=audit), "keep")["error"]["message"]
    assert not book.folder.exists()


def test_each_refusal_names_the_way_out(cli, tmp_path):
    def refusal(*words):
        code, _, said = cli("review", *words, "--port", 0)
        assert code
        return said

    first, second = job_in(tmp_path, []), job_in(tmp_path, CALLS, owner="b")
    assert f"hive review {tmp_path} --audit" in refusal(tmp_path)
    assert all(f"{book.folder}  Sort" in refusal(tmp_path, "--audit", 5) for book in (first, second))
    assert "not yet been ready" in refusal(first.folder, "--audit", 5)
    assert "there is no job" in refusal(tmp_path / "other", "--audit", 5)


def test_the_command_needs_the_key_in_its_address_and_ends_with_the_figures(python, tmp_path):
    def post(path, key, **body):
        request = urllib.request.Request(f"{url}/{path}", json.dumps(body).encode())
        request.add_header("authorization", f"Bearer {key}")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    job_in(tmp_path, CALLS)
    child = python("from hive.cli import main; main()", "review", tmp_path, "--audit", 3, "--port", 0)
    url, _, key = child.stderr.readline().split()[-1].partition("#key=")
    with pytest.raises(urllib.error.HTTPError, match="401") as refused:
        post("case", "")
    refused.value.close()
    post("decide", key, id=post("case", key)["case"]["id"], action="keep")
    child.send_signal(signal.SIGINT)
    said = child.communicate()[0]
    assert "1 judged and 2 unjudged" in said
    assert "The teacher is right on 1 of 1, or 100.0% (95% interval: 2.5% to 100.0%)" in said
