"""`docs`: cutting files into passages, finding them with the real embedder, and showing them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.retrieval import PASSAGE, cut, read_passages

pytestmark = pytest.mark.usefixtures("users_cache")

FILES = {
    "pets.md": "Rex is the office dog. He is fed at noon.",
    "travel/cars.txt": "\n\nThe company automobile is parked in bay 14.",
    "kitchen.txt": "The kettle is in the kitchen. Where is the tea? The tea is where the kettle is.",
}


@pytest.fixture
def docs(tmp_path):
    for name, text in FILES.items():
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "docs"


@given(
    st.lists(st.sampled_from(["word ", "x" * 400, "\n", "\n\n", ". ", "\t", "é"]), max_size=300).map("".join)
)
def test_passages_lose_no_word_and_stand_on_the_lines_that_they_name(text):
    passages = list(cut("a", text))
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    for passage in passages:
        assert 0 < len(passage.text) <= PASSAGE
        assert passage.text in "\n".join(text.split("\n")[passage.lines[0] - 1 : passage.lines[1]])
        assert passage.text.count("\n") == passage.lines[1] - passage.lines[0]


def test_meaning_outranks_shared_words_and_the_rest_is_pruned(ask, docs):
    result, tier = ask(["Bay 14."], settings={"docs": docs}, prompt="Where is the vehicle?")
    assert (result.path, result.status, result.checks_run) == ("P2", "unknown", [])
    text = FILES["travel/cars.txt"].strip()
    assert result.to_dict()["passages"][0] == {"file": "travel/cars.txt", "lines": [3, 3], "text": text}
    shown = tier.requests[0].prompt[0]["content"]
    assert text in shown and "Rex" not in shown and shown.endswith("Where is the vehicle?")


@pytest.mark.parametrize(
    "prompt", ['"dog" NEAR( AND * file: ^', "???", "zebra", "What is the capital of France?"]
)
def test_a_question_is_never_read_as_a_query_and_may_find_nothing(ask, docs, prompt):
    result, tier = ask(["No."], settings={"docs": docs}, prompt=prompt)
    assert [passage.file for passage in result.passages] == ["pets.md"] * ("dog" in prompt)
    assert result.passages or tier.requests[0].prompt[0]["content"] == prompt


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("Crème brûlée", "Cre\u0300me bru\u0302le\u0301e"),
        ("A waﬄe", "Waffle"),
        ("A pan\u00adcake", "Pancake"),
    ],
)
def test_a_word_is_found_whatever_its_unicode_form(ask, docs, written, asked):
    (docs / "menu.txt").write_text(f"{written} costs four.", encoding="utf-8")
    result, _ = ask(["Four."], settings={"docs": docs}, prompt=f"{asked}?")
    assert [passage.text for passage in result.passages] == [f"{written} costs four."]


def test_a_changed_document_is_no_cache_hit_and_no_run_to_resume(ask, cli, script, docs, tmp_path):
    def path_taken():
        settings = {"docs": docs, "cache": tmp_path / "cache.db"}
        return ask(["At noon."], settings=settings, prompt="When is Rex fed?")[0].path

    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "When is Rex fed?"}')
    run = "run", tasks, "--docs", docs, "--out", tmp_path / "run"
    script(["At noon."])
    assert cli(*run)[0] == 0
    assert json.loads((tmp_path / "run/report.json").read_text())["summary"]["paths"] == {"P2": 1}
    assert [path_taken(), path_taken()] == ["P2", "P0"]
    (docs / "pets.md").write_text("Rex is fed at six.")
    assert path_taken() == "P2" and "other settings: documents" in cli(*run)[2]


def test_a_run_keeps_its_keys_from_the_documents_and_cannot_gain_documents_midway(
    cli, script, docs, tmp_path
):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "When is Rex fed?", "expect": "noon"}')
    run = "run", tasks, "--out", tmp_path / "run"
    script(["At noon."])
    assert "is among the documents" in cli(*run, "--docs", tmp_path)[2]
    assert "docs must be a path" in cli(*run, "--docs", "")[2]
    assert cli(*run)[0] == 0 and "other settings: documents" in cli(*run, "--docs", docs)[2]


def test_hidden_files_and_links_that_lead_out_are_not_read(docs, tmp_path):
    (docs / ".env").write_text("secret")
    (tmp_path / "outside.txt").write_text("secret")
    (docs / "link.txt").symlink_to(tmp_path / "outside.txt")
    (docs / "scan.pdf").write_bytes(b"%PDF\xff\x00")
    (docs / "pets.md").write_bytes(b"\xef\xbb\xbfOne\r\ntwo\r\n")
    with pytest.warns(UserWarning, match="1 of its files are left out.*scan.pdf"):
        passages = {passage.file: passage.text for passage in read_passages(docs)}
    assert passages.keys() == FILES.keys() and passages["pets.md"].splitlines() == ["One", "two"]


def test_a_missing_an_empty_and_an_oversized_folder_are_refused(docs, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr("hive.retrieval.MOST_FILES", 2)
    for name, message in (("none", "no folder"), ("empty", "holds no text"), ("docs", "over 2 files")):
        with pytest.raises(hive.HiveError, match=message):
            hive.Hive(docs=tmp_path / name)
