"""Plain text goes out as it is written, once it has been checked."""

import threading

import pytest
from drafts import typing
from hypothesis import given
from hypothesis import strategies as st
from servers import HANG_UP, chunked, refusal
from toys import write_parrot

import hive
from hive.cascade.streaming import Stream
from hive.core.records import Draft

STORY = "One bee flew. Then two.\nSo 2 + 2 = 4 in all! The end"
SLIP = "We add. So 2 + 2 = 5 bees. That is many. And more. And more"


def streamed(ask, *scripts, **options):
    parts = []
    return parts, *ask(*scripts, on_text=parts.append, **options)


def test_each_sentence_goes_out_as_it_ends_and_the_parts_are_the_answer(ask):
    parts, result, _ = streamed(ask, typing(STORY))
    assert parts == ["One bee flew.", " Then two.", "\nSo 2 + 2 = 4 in all!", " The end"]
    assert (result.answer, result.status) == (STORY, "pass")


def test_a_false_sum_is_never_sent_and_its_repair_keeps_what_was(ask):
    parts, result, tier, upper = streamed(ask, typing(SLIP, " bees. Done."), [])
    assert "".join(parts) == result.answer == "We add. So 2 + 2 = 4 bees. Done."
    assert result.attempts[0].text.endswith("many. And") and not upper.requests
    assert tier.requests[1].opening == "We add. So 2 + 2 = 4"


def test_a_fault_with_no_splice_is_written_again_from_what_was_sent(ask):
    parts, result, tier = streamed(ask, typing("We add. So 2 + 2 = 3 * 3 bees. Yes. No.", " It is 4."))
    assert "".join(parts) == result.answer == "We add. It is 4."
    assert (tier.requests[1].opening, tier.requests[1].temperature > 0) == ("We add.", True)


def test_a_fault_before_anything_is_sent_may_go_up_the_ladder(ask):
    parts, result, *_ = streamed(ask, typing("So 2 + 2 = 5. Yes. No."), typing("It is 4. Yes."))
    assert (parts, result.tier) == (["It is 4.", " Yes."], 1)


def test_a_sum_that_goes_on_in_the_next_line_is_not_cut_short(ask):
    text = "Add up.\n2 + 2 = 1\n+ 3\nas you see. Done."
    assert streamed(ask, typing(text))[1].attempts[0].text == text


def test_an_answer_that_is_never_mended_is_not_served(ask):
    parts, result, _ = streamed(ask, typing(SLIP), settings={"repairs": 0})
    assert (parts, result.ok) == (["We add."], False)


@pytest.mark.parametrize(
    "options",
    [
        {"checks": [lambda _: True]},
        {"kind": "number"},
        {"settings": {"strategy": "vote"}},
        {"settings": {"human": lambda _: None}},
    ],
)
def test_an_answer_that_must_be_checked_whole_waits(ask, options):
    parts, result, _ = streamed(ask, typing("It is. Surely.\nFinal answer: 4"), **options)
    assert parts == [result.answer]


def test_thinking_and_the_start_of_a_stop_are_held_back(ask):
    parts, result, _ = streamed(ask, typing("<think>Hm. So.</think> Hi. Bye. User: no. Yes"), stop=". User")
    assert "".join(parts) == result.answer == "Hi. Bye"


def test_thinking_that_is_known_only_once_it_was_sent_is_not_passed_off_as_the_answer(ask):
    parts, result, _ = streamed(ask, typing("Let me think. So.\n</think>\nBlue."))
    assert parts and not result.ok and result.findings[0].check == "stream"


def test_a_reader_that_fails_stops_its_own_task_alone(script):
    script(typing(STORY))
    with hive.Hive() as h:
        with pytest.raises(ZeroDivisionError):
            h.ask("a", on_text=lambda _: 1 / 0)
        assert h.ask("b").answer == STORY


@given(st.lists(st.sampled_from(["a", " ", "\n", ".", "2 + 2 = ", "4", "5", "?", "。", "1.5"]), max_size=20))
def test_what_is_sent_is_always_a_start_of_the_reply_that_passes(pieces):
    parts, text = [], ""
    stream = Stream(hive.Task("?"), parts.append)
    for piece in pieces:
        stream.watch(text := text + piece)
    assert text.strip().startswith(sent := "".join(parts)) and hive.check(sent).status != "fail"


def test_the_engine_sends_a_sentence_before_it_writes_the_next(tmp_path, batches):
    steps = []
    with hive.Hive(write_parrot(tmp_path / "p.gguf", b"Hi. abcdefg")) as h:
        assert h.ask("?", on_text=lambda text: steps.append((text, len(batches)))).answer == "Hi. abcdefg"
    assert steps == [("Hi.", 4), (" abcdefg", 12)]


def test_the_command_prints_the_answer_once(script, cli):
    script(typing(SLIP, " bees. Done."))
    assert cli("ask", "How many?")[:2] == (0, "We add. So 2 + 2 = 4 bees. Done.\n")


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_client_has_the_first_sentence_while_the_model_still_writes(serve, api):
    release = threading.Event()

    def write(request):
        request.until("First. Sec")
        return release.wait(60) and Draft("First. Second.")

    server = serve(write)
    if api == "chat":
        texts = (chunk.choices[0].delta.content for chunk in server.chat(stream=True))
    else:
        events = server.client.responses.create(model="m", input="Hi", stream=True)
        texts = (event.delta for event in events if event.type == "response.output_text.delta")
    assert next(texts) == "First." and not release.set() and "".join(filter(None, texts)) == " Second."


def test_a_stream_that_fails_after_it_began_says_so(serve):
    chunks = [chunk.choices[0] for chunk in serve(typing(SLIP), repairs=0).chat(stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == "We add."
    assert "is false" in chunks[-2].delta.refusal and chunks[-1].finish_reason == "content_filter"


def through(*endpoints, **options):
    parts = []
    with hive.Hive(endpoints[0].url, [upper.url for upper in endpoints[1:]], max_tokens=50) as h:
        return parts, h.ask("How many?", on_text=parts.append, **options)


def test_an_endpoints_text_goes_out_a_sentence_at_a_time_with_its_whole_budget(endpoint):
    parts, result = through(server := endpoint(chunked("One", " bee. Th", "en two. ", "Done")))
    assert (parts, result.usage.completion_tokens) == (["One bee.", " Then two.", " Done"], 4)
    assert [(body["stream"], body["max_tokens"]) for body in server.bodies] == [(True, 100)]


SLIPS = chunked("We add.\n", "So 2 + 2 = 5. ", "Yes. ", "No. ", "Bye.")


def test_an_endpoint_is_asked_to_begin_again_with_what_was_sent_and_the_true_sum(endpoint):
    parts, result = through(server := endpoint(SLIPS, chunked("We ", "add.", "\nSo 2 + 2 = 4. ", "Yes.")))
    assert "".join(parts) == result.answer == "We add.\nSo 2 + 2 = 4. Yes."
    assert server.bodies[1]["messages"][-1]["content"].endswith(":\nWe add.\nSo 2 + 2 = 4")
    assert result.usage.completion_tokens == 9


@pytest.mark.parametrize(
    "again", ["We add up. So 2 + 2 = 4. Yes.", "So 2 + 2 = 4. Yes.", "", "We add.", "We add.\nSo 2 + 2 = 4."]
)
def test_an_endpoints_repair_must_begin_with_what_was_sent_and_go_on(endpoint, again):
    parts, result = through(endpoint(SLIPS, chunked(again)))
    assert (parts, result.ok) == (["We add."], False) and "is false" in result.findings[0].message


@pytest.mark.parametrize(
    "ending",
    [
        {"error": {"message": "overloaded"}},
        {"choices": []},
        {"choices": [7]},
        7,
        {"choices": [{"finish_reason": "error"}]},
        {"choices": [{"error": "x", "finish_reason": "stop"}]},
    ],
)
def test_an_endpoint_that_breaks_off_is_an_error_once_text_was_sent(endpoint, ending):
    server, upper = endpoint(chunked("One bee. Tw", then=[ending])), endpoint("Other words.")
    parts, result = through(server, upper)
    assert (parts, result.stopped_by, len(server.bodies), upper.bodies) == (["One bee."], "endpoint", 1, [])
    assert "broke off its stream" in result.error


def test_an_endpoint_that_fails_before_any_text_went_out_is_retried(endpoint):
    broken = chunked("One b", then=[{"choices": []}])
    assert through(endpoint(HANG_UP, broken, chunked("One. Two.")))[0] == ["One.", " Two."]


def test_a_budget_that_covers_a_draft_covers_its_stream(endpoint):
    with hive.Hive(endpoint(chunked("One. Two.")).url, max_tokens=500, budget_tokens=1000) as h:
        assert h.ask("How many?", on_text=len).ok


def test_text_that_an_endpoint_withdraws_is_not_served(endpoint):
    parts, result = through(endpoint(chunked("One bee. Tw", reason="content_filter")))
    assert (parts, result.ok) == (["One bee."], False)


@pytest.mark.parametrize(
    "first", [[], [refusal("stream is not supported")], [refusal("unknown: stream_options")]]
)
def test_an_endpoint_that_cannot_stream_answers_whole(endpoint, first):
    assert through(endpoint(*first, "One. Two."))[0] == ["One. Two."]
