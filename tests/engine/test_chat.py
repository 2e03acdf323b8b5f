"""Chat templates, control tokens and thinking."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import END, END_OF_TEXT, chat_tokens, write_parrot

import hive
from hive.engine.chat import Chat
from hive.models.llama import api, load_model
from hive.models.toy import write_toy

BRIEF = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]


@pytest.fixture(scope="module")
def model(toy):
    loaded = load_model(toy)
    yield loaded
    api.llama_model_free(loaded)


def rendered(model, template, messages=BRIEF, thinking=False):
    chat = Chat(model, "toy", template, thinking)
    return chat.text(chat.prompt(messages)[0])


@given(
    st.lists(
        st.sampled_from(["<|im_end|>", "<|im_start|>", "<|", "im_end|>", "{{ 7 }}", "é", " ", "\n", "7;"])
    )
)
def test_text_that_spells_a_control_token_stays_text(model, pieces):
    text, chat = "".join(pieces), Chat(model, "toy", None, False)
    assert chat.prompt([{"role": "user", "content": text}])[0] == chat_tokens(text)
    assert chat.prompt([{"role": "assistant", "content": text}])[0].count(END) == 1
    assert chat.plain(text) == list(text.encode())


def test_a_template_with_generation_tags_works(model):
    template = "{% for m in messages %}{% generation %}[{{ m.content }}]{% endgeneration %}{% endfor %}"
    assert rendered(model, template) == "[Be brief.][hi]"


@pytest.mark.parametrize("on_system", ["{{ raise_exception('no system role') }}", ""])
def test_a_template_that_refuses_or_drops_the_system_role_still_gets_its_text(model, on_system):
    template = "{% for m in messages %}{% if m.role == 'system' %}" + on_system
    template += "{% else %}[{{ m.content }}]{% endif %}{% endfor %}"
    assert rendered(model, template) == "[Be brief.\n\nhi]"


def test_a_model_with_no_template_says_what_to_pass_and_that_works(tmp_path):
    path = write_parrot(
        tmp_path / "p.gguf", b"ok", lambda writer: writer.kv_data[0].pop("tokenizer.chat_template")
    )
    with hive.Hive(path) as h, pytest.raises(hive.HiveError, match='chat_template="chatml"'):
        h.ask("hi")
    with hive.Hive(path, chat_template="chatml") as h:
        assert h.ask("hi").answer == "ok"
    with pytest.raises(hive.HiveError, match="no chat template"):
        hive.Hive(path, escalate_to=path)


@pytest.mark.parametrize("rule", ["tekken", "gpt-4o", "deepseek-v3"])
def test_one_very_long_word_is_an_error_and_no_crash(tmp_path, rule):
    def adjust(writer):
        writer.add_tokenizer_pre(rule)
        writer.add_add_bos_token(False)

    with hive.Hive(write_toy(tmp_path / "t.gguf", adjust=adjust)) as h:
        for text in ("ACGT" * 15_000, " " * 60_000, "=" * 60_000):
            assert f"{len(chat_tokens(text))} tokens" in h.ask(text).error


def test_a_template_cannot_reach_python(toy):
    with hive.Hive(toy, chat_template="{{ messages.__class__.__mro__[1].__subclasses__() }}") as h:
        assert "unsafe" in h.ask("hi").error


@pytest.mark.parametrize(
    ("wanted", "template", "count"),
    [
        (True, "{{ bos_token }}x", 1),
        (True, "{{ 'x' }}", 1),
        (False, "{{ 'x' }}", 0),
        (False, "{{ bos_token }}x", 1),
    ],
)
def test_bos_appears_as_often_as_the_model_wants(tmp_path, wanted, template, count):
    model = load_model(write_toy(tmp_path / "t.gguf", adjust=lambda writer: writer.add_add_bos_token(wanted)))
    tokens, _ = Chat(model, "toy", template, False).prompt(BRIEF[1:])
    api.llama_model_free(model)
    assert tokens == [END_OF_TEXT] * count + list(b"x")


def test_thinking_is_switched_in_the_template_and_a_block_it_opens_must_be_closed(tmp_path):
    template = "<|im_start|>{% if enable_thinking %}<think>{% endif %}{{ '\\n' }}"
    path = write_parrot(tmp_path / "p.gguf", b"6")
    with hive.Hive(path, chat_template=template) as h:
        assert h.ask("?").answer == "6"
    with hive.Hive(path, chat_template=template, thinking=True) as h:
        assert [finding.check for finding in h.ask("?").findings] == ["truncated"]
    with hive.Hive(
        write_parrot(tmp_path / "q.gguf", b"7</think>6"), chat_template=template, thinking=True
    ) as h:
        assert h.ask("?").answer == "6"


def test_thinking_is_recognised_by_the_templates_own_markers(tmp_path):
    template = (
        "{% for m in messages %}<|im_start|>"
        "{% if m.reasoning_content %}({{ m.reasoning_content }}]{% endif %}{{ m.content }}<|im_end|>"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>({{ '\\n' }}{% endif %}"
    )
    with hive.Hive(write_parrot(tmp_path / "p.gguf", b"7]6"), chat_template=template) as h:
        assert h.ask("?").answer == "6"
    with hive.Hive(write_parrot(tmp_path / "q.gguf", b"7"), chat_template=template) as h:
        assert [finding.check for finding in h.ask("?").findings] == ["truncated"]
