"""Endpoints that refuse fields or think unasked, each in the shape of a real provider's replies."""

import pytest
from servers import Raw, completion, refusal

import hive

ANSWER, SCHEMA = '{"n": 1}', {"type": "object"}
SWITCHES = {"reasoning_effort", "chat_template_kwargs", "thinking"}


def by_param(names):
    return refusal("That is not supported.", param=names[0])


def in_a_sentence(names):
    return refusal(f"`{names[0]}` is deprecated for this model.", type="invalid_request_error")


def in_a_list(names):
    lines = "\n".join(f'Unknown name "{name}": Cannot find field.' for name in names)
    return Raw(400, [{"error": {"code": 400, "message": lines, "status": "INVALID_ARGUMENT"}}])


def by_location(names):
    faults = [{"type": "extra_forbidden", "loc": ["body", name], "input": "top_p, stop"} for name in names]
    return Raw(422, {"object": "error", "message": {"detail": faults}, "param": None})


def as_plain_text(names):
    return Raw(400, f"unknown field {names[0]}".encode())


def unexplained(names):
    return refusal("Bad request")


def refusing(*names, manner=in_a_sentence):
    return lambda body: manner(sent) if (sent := [name for name in names if name in body]) else ANSWER


def ask_twice(mock, **task):
    """The body of the second task's one request."""
    with hive.Hive(mock.url) as h:
        assert h.ask("First?", **task).ok
        mock.bodies.clear()
        assert h.ask("Second?", **task).ok
    [body] = mock.bodies
    return body


@pytest.mark.parametrize("manner", [by_param, in_a_sentence, in_a_list, by_location, as_plain_text])
@pytest.mark.parametrize(
    "names",
    [["temperature"], ["seed", *sorted(SWITCHES)], ["max_tokens", "top_p", "stop", "response_format"]],
)
def test_what_is_refused_is_left_out_from_then_on_and_nothing_else_is(endpoint, names, manner):
    task = {"schema": SCHEMA, "top_p": 0.9, "stop": "END"}
    whole = ask_twice(endpoint(ANSWER), **task)
    body = ask_twice(endpoint(refusing(*names, manner=manner)), **task)
    assert whole.keys() - body.keys() == set(names)
    assert body.get("max_tokens", body.get("max_completion_tokens")) == 512
    assert whole["response_format"]["json_schema"]["schema"] == SCHEMA


@pytest.mark.parametrize(
    ("name", "kept"), [("reasoning_effort", "response_format"), ("response_format", "seed")]
)
def test_a_refusal_that_names_nothing_is_worked_out(endpoint, name, kept):
    body = ask_twice(endpoint(refusing(name, manner=unexplained)), schema=SCHEMA)
    assert name not in body and kept in body and "temperature" in body


def test_a_refusal_that_nothing_mends_teaches_nothing_and_is_the_endpoints(endpoint):
    mock = endpoint(refusal("temperature?"), lambda body: ANSWER if "Second" in str(body) else refusal("Bad"))
    with hive.Hive(mock.url) as h:
        assert h.ask("First?").stopped_by == "endpoint" and h.ask("Second?").ok
    assert mock.bodies[0].keys() == mock.bodies[-1].keys() and len(mock.bodies) < 12


def test_a_passing_refusal_costs_no_field(endpoint):
    body = ask_twice(endpoint(refusal("Provider returned error"), ANSWER))
    assert body.keys() >= SWITCHES


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("thinking", refusal("Invalid request; check your prompt")),
        ("thinking", refusal("Bad request. Allowed fields: model, messages, max_tokens, temperature, seed")),
        ("thinking", Raw(404, {"error": "No provider takes these parameters"})),
        (
            "thinking",
            Raw(500, {"error": "unexpected keyword argument 'thinking'"}, [("x-should-retry", "false")]),
        ),
        ("temperature", refusal("Temperature is fixed for this model")),
        ("temperature", refusal("This model takes no sampling settings")),
    ],
)
def test_a_strict_endpoint_is_answered_however_it_words_a_refusal(endpoint, name, reply):
    body = ask_twice(endpoint(refusing(name, manner=lambda _: reply)))
    assert name not in body and "max_tokens" in body


@pytest.mark.parametrize(
    ("odd", "says", "name"),
    [
        ({"temperature": 1.5}, "temperature must be between 0 and 1", "temperature"),
        ({"schema": {"minProperties": 1}}, "Invalid schema for response_format", "response_format"),
    ],
)
def test_one_tasks_odd_value_does_not_cost_other_tasks_the_field(endpoint, odd, says, name):
    mock = endpoint(refusal(says), ANSWER)
    with hive.Hive(mock.url) as h:
        assert h.ask("First?", **odd).ok and h.ask("Second?", schema=SCHEMA).ok
    assert [name in body for body in mock.bodies] == [True, False, True]


def test_a_cap_that_is_too_large_is_not_sent_under_a_name_that_may_be_ignored(endpoint):
    mock = endpoint(refusal("max_tokens must be at most 256", param="max_tokens"), ANSWER)
    with hive.Hive(mock.url) as h:
        assert (h.ask("Why?").stopped_by, len(mock.bodies)) == ("task", 1)


def only_thought(body):
    return completion("", "length", (10, body["max_tokens"]), reasoning_content="Let me see")


def like_ollama(body):
    return ANSWER if body.get("reasoning_effort") == "none" else only_thought(body)


def like_vllm(body):
    return ANSWER if body.get("chat_template_kwargs") == {"enable_thinking": False} else only_thought(body)


def like_deepseek(body):
    if "reasoning_effort" in body:
        return refusal("thinking cannot be disabled when reasoning_effort is set")
    return ANSWER if body.get("thinking") == {"type": "disabled"} else only_thought(body)


@pytest.mark.parametrize("provider", [like_ollama, like_vllm, like_deepseek])
def test_an_endpoint_that_thinks_by_default_is_told_not_to_and_is_paid_once(endpoint, provider):
    with hive.Hive(endpoint(provider).url) as h:
        assert h.ask("Why?").answer == ANSWER and h.runtime.budget.spent.tokens == 15


@pytest.mark.parametrize("least", ["minimal", "low"])
@pytest.mark.parametrize(
    "reply",
    [
        refusal("Unsupported value: 'none'.", param="reasoning_effort"),
        refusal("reasoning_effort must be one of low, medium and high"),
        refusal("Reasoning is mandatory here, and cannot be disabled."),
        refusal("This model works only in thinking mode."),
        Raw(422, b"Valeur non prise en charge"),
    ],
)
def test_an_endpoint_that_must_think_is_asked_for_its_least_effort(endpoint, reply, least):
    refused = {"none", "minimal"} - {least}
    mock = endpoint(lambda body: reply if body.get("reasoning_effort") in refused else ANSWER)
    body = ask_twice(mock)
    assert body["reasoning_effort"] == least and body.keys() >= {"temperature", "seed", "logprobs"}


@pytest.mark.parametrize("manner", [by_param, in_a_list, by_location, unexplained])
@pytest.mark.parametrize("name", ["top_k", "min_p", "repeat_penalty", "presence_penalty"])
def test_a_way_of_sampling_that_is_refused_is_dropped(endpoint, name, manner):
    body = ask_twice(endpoint(refusing(name, manner=manner)), sampling={name: 1})
    assert name not in body and "temperature" in body


@pytest.mark.parametrize("says", ["topK is not supported", "Extra inputs are not permitted", "Bad, id {}"])
@pytest.mark.parametrize("names", [["top_k"], ["stop"], ["thinking", "seed", "top_k"]])
def test_a_refusal_that_names_nothing_costs_only_the_fields_that_had_to_go(endpoint, names, says):
    task = {"sampling": {"top_k": 5}, "top_p": 0.9, "stop": "END"}
    mock = endpoint(refusing(*names, manner=lambda _: refusal(says.format(len(mock.bodies)))))
    with hive.Hive(mock.url) as h:
        assert all(h.ask("First?", **task).ok for _ in names)
        mock.bodies.clear()
        assert h.ask("Second?", **task).ok
    [body] = mock.bodies
    assert ask_twice(endpoint(ANSWER), **task).keys() - body.keys() == set(names)


def test_thinking_that_is_asked_for_is_left_to_the_endpoint(endpoint):
    with hive.Hive((mock := endpoint(ANSWER)).url, thinking=True) as h:
        assert h.ask("Why?").ok and not SWITCHES & mock.bodies[0].keys()


def counted(text, **usage):
    reply = completion(text, "length")
    reply.body["usage"] |= usage
    return reply


@pytest.mark.parametrize(
    ("reply", "was_thinking"),
    [
        (only_thought, True),
        (completion("So", "length", reasoning="Let me see"), True),
        (completion([{"type": "thinking", "thinking": []}], "length"), True),
        (counted("", completion_tokens_details={"reasoning_tokens": 5}), True),
        (counted("So", total_tokens=500), True),
        (counted("An answer that goes on", total_tokens=15), False),
    ],
)
def test_a_budget_that_went_on_thinking_is_named_as_that(endpoint, reply, was_thinking):
    with hive.Hive(endpoint(reply).url) as h:
        result = h.ask("Why?")
    assert not result.ok and ("thinking" in result.findings[0].message) == was_thinking


def test_thinking_that_shows_only_in_the_total_is_charged(endpoint):
    reply = completion(ANSWER)
    reply.body["usage"]["total_tokens"] = 415
    with hive.Hive(endpoint(reply).url) as h:
        assert h.ask("Why?").usage.completion_tokens == 405 and h.runtime.budget.spent.tokens == 415


def test_another_hive_is_a_tier(serve):
    with hive.Hive(serve(["Yes."]).url) as h:
        assert h.ask("Why?").answer == "Yes."
