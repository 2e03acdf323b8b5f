"""The console, in headless Chromium."""

import json
import math
import threading
from contextlib import ExitStack, closing
from http.client import HTTPResponse
from pathlib import Path
from types import SimpleNamespace

import pytest
from audited import job_in
from conftest import until
from playwright.sync_api import expect
from routines import orders, read_table, tickets, write_table

from hive.core.records import Draft
from hive.offline import learn
from hive.offline.harvest import persons_example
from hive.proxy.audit import JobAudit
from hive.runs.escalations import current_lines
from hive.runs.review import Review

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "🐝 So 2 + 2 = 5\nFinal answer: 5"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PHONE = {"viewport": {"width": 390, "height": 720}}


@pytest.fixture
def visit(browser, serve):
    """Opens a server's console. Afterwards no script has failed, and nothing was asked of another origin."""
    faults = []

    def open_console(server, held=False, **options):
        page = browser.new_page(**options)
        if held:
            page.clock.install(time=0)
            page.clock.pause_at(60)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto(f"{server.url}/cascade")
        return page

    yield open_console
    for context in browser.contexts:  # before the servers, which would wait for their connections
        context.close()
    assert not faults


def solve(page, prompt):
    page.fill("[name=prompt]", prompt)
    page.click("#solve")


def test_a_task_is_shown_live_with_its_finding_in_place_and_text_stays_text(serve, endpoint, visit):
    release = threading.Event()
    mock = endpoint(f"{MARKUP}\n{WRONG}", lambda _: release.wait(60) and RIGHT)
    page = visit(serve(model=mock.url))
    page.select_option("[name=kind]", "number")
    page.click("text=More")
    page.fill("[name=temperature]", "0.3")
    solve(page, MARKUP)
    expect(page.locator("#tasks mark")).to_have_text("2 + 2 = 5")
    page.reload()  # which does not stop it
    expect(page.locator(".verdict")).to_have_text("Working…")
    release.set()
    expect(page.locator(".verdict")).to_have_text("Served, not verified")
    expect(page.locator(".served")).to_have_text("4")
    expect(page.locator(".trust")).to_contain_text(
        "its equations are true. Whether it is right was not checked"
    )
    expect(page.locator(".question")).to_have_text(MARKUP)
    assert page.locator("main img, main b, .good").count() == 0 and page.title() == "hive"
    assert mock.bodies[0]["temperature"] == 0.3


def test_a_card_leads_with_the_value_and_lists_each_test(serve, visit):
    page = visit(serve(['Before: {"n": "old"}. Now: {"n": 2}', "def f(): return 1"]))
    page.fill("[name=schema]", '{"properties": {"n": {"type": "integer"}}}')
    solve(page, "One")
    expect(page.locator(".served")).to_have_text('{ "n": 2 }')
    page.fill("[name=schema]", "")
    page.fill("[name=tests]", "assert f() == 1\ndef test_idle(): f()")
    solve(page, "Two")
    expect(page.locator(".test")).to_have_text(["passed: assert f() == 1", "checked nothing: test_idle"])
    expect(page.locator(".verdict.good")).to_have_text("Verified")


def test_the_form_takes_labels_tools_a_source_and_a_least_confidence(serve, visit):
    def ask(reply, **fields):
        replies.append(reply)
        page.evaluate("document.querySelector('#ask').reset()")
        for name, text in fields.items():
            page.fill(f"[name={name}]", text)
        solve(page, question := f"Task {len(replies)}")
        return page.locator("article", has_text=question)

    replies = []
    page = visit(serve(lambda _: replies[-1]))
    expect(ask("bug", labels="billing\nbug").locator(".served")).to_have_text("bug")
    card = ask('{"name": "now", "arguments": {}}', tools='[{"name": "now"}]')
    expect(card.locator(".served")).to_contain_text('"name": "now"')
    expect(card.locator(".trust")).to_contain_text("Checked: ")
    card = ask("bug", labels="billing\nbug", min_confidence="0.9")
    expect(card.locator(".verdict")).to_contain_text("not sure enough")
    pieces = '{"item": "', "lamps", '"}'
    draft = Draft("".join(pieces), pieces=pieces, logprobs=(0, math.log(0.8), 0))
    card = ask(draft, source="🐝 12 lamps <b>", schema='{"properties": {"item": {"type": "string"}}}')
    expect(card.locator("td")).to_have_text(["item", "lamps", "0.80", "🐝 12 lamps <b>"])
    expect(card.locator("dfn")).to_have_text("lamps")


def test_on_a_phone_a_double_tap_asks_once_and_the_card_comes_into_view(serve, visit):
    server = serve(lambda _: "Hello.")
    page = visit(server, **PHONE)
    page.fill("[name=prompt]", "x" * 300)
    page.dblclick("#solve")
    expect(page.locator(".verdict")).to_be_in_viewport()
    assert len(server.tiers[0].requests) == 1 and page.evaluate("document.body.scrollWidth") <= 390


def test_each_trouble_is_named(serve, endpoint, visit):
    mocks = [endpoint(lambda _: WRONG, models=[name]).url for name in ("small", "large")]
    page = visit(serve(model=mocks[0], escalate_to=mocks[1], key="made-up"))
    expect(page.locator("#trouble")).to_have_text("Enter the server's key.")
    page.fill("#key", "wrong")
    expect(page.locator("#trouble")).to_have_text("That key is wrong.")
    page.fill("#key", "made-up")
    expect(page.locator("#ladder")).to_have_text("small → large")
    solve(page, "  ")
    expect(page.locator("#problem")).to_have_text("The task is empty.")
    solve(page, "2 + 2?")
    expect(page.locator(".verdict")).to_have_text("Not served: a check fails it")


def test_a_task_whose_client_left_or_whose_server_died_says_so(serve, visit):
    page = visit(server := serve(lambda _: None))
    with server.begin():
        expect(page.locator(".verdict")).to_have_text("Working…")
    expect(page.locator(".verdict")).to_contain_text("its client left")
    solve(page, "Slow")
    expect(page.locator(".verdict").first).to_have_text("Working…")
    page.route("**/cascade/*", lambda route: route.abort())
    expect(page.locator(".verdict").first).to_contain_text("the server does not answer")


def test_a_case_can_be_read_in_full_and_typing_holds_it(serve, visit, tmp_path):
    log, question = tmp_path / "escalation.jsonl", f"Write f. {'very ' * 250}middle {'long ' * 250}"
    page = visit(serve(lambda _: "def f(): return 1", human=True, human_timeout=3, log=log))
    page.fill("[name=tests]", "assert f() == 2")
    solve(page, question)
    page.get_by_label("Your answer").fill("def f():\n")
    expect(page.locator("#case .asked")).to_have_text(question)
    expect(page.locator("#case details")).to_contain_text("assert f() == 2")
    expect(page.locator("#deadline")).to_contain_text("is skipped in")
    expect(page.locator(".verdict")).to_have_text("Waits for a person")
    page.keyboard.type("    return 2", delay=300)  # for longer than the timeout
    page.keyboard.press("Control+Enter")
    expect(page.locator(".verdict")).to_have_text("Settled by a person")
    assert json.loads(log.read_text())["resolution"]["status"] == "pass"


def test_a_double_click_settles_one_case_and_an_empty_answer_none(serve, visit):
    page = visit(server := serve(lambda _: WRONG, human=True))
    for number in range(3):
        solve(page, f"Sum {number}")
    expect(page.locator("#waiting")).to_have_text("3 waiting for you")
    page.keyboard.press("Enter")  # which is the queue's, though Solve was clicked last
    expect(page.locator("#refused")).to_contain_text("A check fails this draft")
    page.click("text=Use my answer")
    expect(page.locator("#refused")).to_have_text("the answer is empty")
    page.dblclick("text=Keep the draft", delay=150)
    page.reload()
    expect(page.locator("#waiting")).to_have_text("2 waiting for you")
    server.board.queue.stop()


def test_a_finished_run_is_shown_from_its_report(serve, script, cli, visit, tmp_path):
    script(lambda request: WRONG if "hard" in str(request.prompt) else RIGHT)
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "easy"}\n' * 60 + '{"prompt": "hard"}\n')
    cli("run", tasks, "--out", tmp_path)
    page = visit(serve([]))
    (other := tmp_path / "other.json").write_text('{"version": 1, "items": [{"name": "x"}]}')
    page.set_input_files("#report", other)
    expect(page.locator("#problem")).to_contain_text("not a report")
    page.set_input_files("#report", tmp_path / "report.json")
    expect(page.locator("#run-title")).to_contain_text("60 of 61 served")
    page.click("#more")
    expect(page.locator("#items article")).to_have_count(61)
    page.select_option("#filter", "escalated")
    expect(page.locator("#items .question")).to_have_text("hard")
    expect(page.locator("#items mark")).to_have_text(["2 + 2 = 5"] * 2)
    page.set_input_files("#report", Path(__file__).parents[1] / "released/695f96b/run/report.json")
    expect(page.locator("#items .verdict").first).not_to_be_empty()


def reviewed(cli, folder, rows):
    inbox = write_table(folder / "inbox.csv", [{"text": row["text"]} for row in rows])
    assert cli("run", inbox, "--routine", folder / "routine", "--out", folder / "run")[0] == 0
    return closing(Review(folder / "run"))


@pytest.fixture(params=["gate", "run"])
def cases(request, words, cli, serve, tmp_path):
    """Seven labels wait. `chosen()` is what `hive learn` would read, by each case's number."""

    def chosen():
        lines = map(json.loads, filter(bytes.strip, current_lines(log)))
        return {texts.index(e["prompt"]): e["expect"] for e in map(persons_example, lines) if e}

    labels = {"billing": "refund", "delivery": "shipping", "account": "2fa"}
    learn([row | {"label": labels[row["label"]]} for row in tickets(30)], tmp_path / "routine", 0.99)
    texts, clients = [row["text"] for row in tickets(7, seed=1)], []
    with ExitStack() as stack:
        if request.param == "run":
            log = tmp_path / "run/escalation.jsonl"
            review = stack.enter_context(reviewed(cli, tmp_path, [{"text": text} for text in texts]))
            server = serve([], review=review)
        else:
            server = serve(routine=tmp_path / "routine", human=True, log=(log := tmp_path / "log.jsonl"))
            for text in texts:
                clients.append(stack.enter_context(server.begin(text)))
                until(lambda: len(server.board.queue) == len(clients))
        yield SimpleNamespace(server=server, texts=texts, chosen=chosen, clients=clients)


def press(page, *keys):
    """With the page's clock held, and moved on by each number, so that no gap depends on the machine."""
    for key in keys:
        page.clock.run_for(key) if isinstance(key, int) else page.keyboard.press(key)


def test_each_key_does_what_the_page_shows(cases, visit):
    def shows(number, done):
        expect(page.locator("#done")).to_contain_text(done)
        expect(page.locator(".asked")).to_have_text(cases.texts[number])

    def outlined():
        return page.locator(".choice[aria-current=true] span").first.inner_text()

    page = visit(cases.server, held=True)
    shows(0, "")
    page.click("text=Routines")
    press(page, "Enter", "3", "s", 600)
    page.click("text=Tasks")
    # A mistyped label is refused in place, and the guess can then be accepted, once.
    press(page, *"zzz", "Enter")
    expect(page.locator("#refused")).not_to_be_empty()
    expect(page.locator("#typed")).to_have_value("zzz")
    press(page, "Escape")
    wanted = {0: outlined()}
    press(page, "Enter")
    shows(1, cases.texts[0])
    press(page, 90, "Enter", "3", 460)
    wanted[1] = outlined()
    press(page, "Enter")
    shows(2, f"“{wanted[1]}” for")
    # Words search, even those that hold or begin with a command's key.
    for number, word in enumerate(["refund", "shipping", "2fa"], 2):
        press(page, 300, word[0], 300, *word[1:], "Enter")
        shows(number + 1, f"You chose “{word}”")
        wanted[number] = word
    press(page, "s", 600)
    shows(6, "Skipped")
    expect(page.locator("#latest")).to_contain_text("“2fa”")
    press(page, "u", 600)
    shows(4, f"Undid “{wanted.pop(4)}”")
    assert cases.chosen() == wanted and len(cases.server.board.queue) == 3
    for number, client in enumerate(cases.clients[:4]):
        assert f'"content":"{wanted[number]}"' in reply_to(client)
    # Another reviewer can undo nothing of that, and no key that was meant for a case reaches the next.
    other = visit(cases.server)
    expect(other.locator(".asked")).to_have_text(cases.texts[4])
    expect(other.locator("#undo")).to_be_disabled()
    other.click(".choice >> text=refund")
    expect(other.locator("#done")).to_contain_text("You chose")
    until(lambda: press(page, 100) or "has ended" in page.inner_text("#refused"))
    press(page, "Enter")
    expect(page.locator("#refused")).to_contain_text("were ignored")
    press(page, 550, "Enter")
    shows(5, cases.texts[6])
    assert sorted(cases.chosen()) == [0, 1, 2, 3, 4, 6]


def test_a_label_that_is_a_number_is_chosen_by_typing_it(serve, visit):
    server = serve(lambda _: "2", human=True)
    for label in ("1", "-1"):
        with server.begin(hive={"labels": ["-1", "1", "2"], "min_confidence": 0.9}) as client:
            page = visit(server)
            expect(page.locator(".choice").first).to_be_visible()
            press(page, *label, "Enter")
            assert f'"content":"{label}"' in reply_to(client)


def test_a_number_that_is_pressed_twice_decides_one_case(cases, visit):
    page = visit(cases.server, held=True)
    expect(page.locator(".asked")).to_have_text(cases.texts[0])
    press(page, "2", 90, "2")  # which waits, since it may begin "2fa"
    expect(page.locator(".asked")).to_have_text(cases.texts[1])
    press(page, 600, "s", 600)
    expect(page.locator("#done")).to_contain_text("Skipped")
    assert list(cases.chosen()) == [0]


def reply_to(client):
    with HTTPResponse(client) as response:
        response.begin()
        return response.read().decode()


def test_a_span_is_corrected_by_selecting_it(words, toy, cli, serve, visit, tmp_path, monkeypatch):
    monkeypatch.setattr("hive.offline.routines.tagging.ITERATIONS", 5)
    learn(orders(24), tmp_path / "routine", 0.99, model=toy)
    text = f"Order for <Bo> on 13/02/2024: $1,200.50 via Zoltan {MARKUP}"
    with reviewed(cli, tmp_path, [{"text": text}]) as review:
        page = visit(serve([], review=review))
        expect(page.locator("#case dfn").first).to_be_visible()
        page.get_by_label("total").fill("$1,200.50")
        page.get_by_label("day").fill("13/02/2024")
        page.get_by_label("buyer.name").focus()
        page.evaluate("""() => getSelection().collapse(document.querySelector("#case pre"), 0)""")
        assert page.evaluate("""() => window.find("Zoltan")""")
        expect(page.get_by_label("buyer.name")).to_have_value("Zoltan")
        assert page.locator("#case img").count() == 0
        page.click("text=Use my answer")
        expect(page.locator("#waiting")).to_have_text("Nothing waits for you")
    [row] = read_table(tmp_path / "run/results.csv")
    [item] = json.loads((tmp_path / "run/report.json").read_text())["items"]
    assert item["excerpts"]["$.buyer.name"][1] == "Zoltan"
    assert (row["buyer.name"], row["total"], row["needs_person"]) == ("Zoltan", "1200.5", "no")
    assert row["day"] == "2024-02-13"


def test_a_routine_has_a_page_with_its_promise(words, serve, visit, tmp_path):
    report = learn(tickets(300, vague=0.2), tmp_path, 0.9)
    page = visit(serve(routine=tmp_path), **PHONE)
    page.click("text=Routines")
    expect(page.locator(".promise")).to_contain_text(
        f"Serves {report['test']['served']['rate']:.0%} of inputs"
    )
    expect(page.locator(".promise")).to_contain_text("At least 90%")
    expect(page.locator("svg polyline")).to_be_visible()
    expect(page.locator("tr", has_text="billing")).to_contain_text("% (")
    expect(page.locator("#ask")).to_be_hidden()


def test_a_job_is_audited_with_the_key_in_the_address(serve, visit, tmp_path):
    calls = [(MARKUP, "post", "card"), ("hello", "card", "card")]
    with closing(JobAudit(book := job_in(tmp_path, calls), 2)) as audit:
        page = visit(server := serve([], review=audit, key="made-up"))
        page.goto(f"{server.url}/cascade#key=made-up")
        expect(page.locator(".choice span:not(.note)")).to_have_text(["card", "post"])
        expect(page.locator("#instruction")).to_contain_text(
            "Sort <b>tickets</b>. Ticket: ⟨the text⟩ Intent?"
        )
        page.click(".choice >> text=post")
        expect(page.locator("#audit")).to_contain_text("hive is right on 1, the teacher on 0")
        page.fill("#typed", "car")
        expect(page.locator(".choice").last).to_have_text("A new label: car")
        press(page, "ArrowDown", "Enter")
        expect(page.locator("#audit")).to_contain_text("hive is right on 1 of 2, or 50.0%")
    assert book.judged() == {MARKUP: "post", "hello": "car"} and not page.locator("img, b").count()


def test_an_audited_object_is_corrected_or_gives_way_to_the_other(serve, visit, tmp_path):
    first, other = {"seats": 2, "via": ["Lima"]}, {"seats": 3, "via": []}
    calls = [("3 seats", first, other), ("1 via Oslo", {"seats": None, "via": ["1", "Oslo"]})]
    with closing(JobAudit(book := job_in(tmp_path, calls), 2)) as audit:
        page = visit(serve([], review=audit))
        page.click("text=Use this one")
        page.get_by_label("via[1]").wait_for()
        page.get_by_label("seats").fill("1")
        page.get_by_label("via[0]").fill("")
        page.click("text=Use my answer")
        expect(page.locator("#audit tr", has_text="seats (empty)")).to_contain_text("0 of 1")
    assert book.judged() == {"3 seats": other, "1 via Oslo": {"seats": 1, "via": ["Oslo"]}}
