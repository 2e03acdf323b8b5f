"""The console, in headless Chromium."""

import json
import threading
from contextlib import closing
from pathlib import Path

import pytest
from conftest import program, until
from playwright.sync_api import expect, sync_playwright
from routines import orders, read_table, tickets, write_table

from hive.offline import learn
from hive.runs.review import Review

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "🐝 So 2 + 2 = 5\nFinal answer: 5"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PHONE = {"viewport": {"width": 390, "height": 720}}
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser, serve):
    """Opens a server's console. Afterwards no script has failed, and nothing was asked of another origin."""
    faults = []

    def open_console(server, **options):
        page = browser.new_page(**options)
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


@pytest.mark.parametrize(
    ("fields", "reply", "served"),
    [
        ({"labels": "billing\nbug"}, "bug", "bug"),
        (
            {"source": "12 lamps", "schema": '{"properties": {"item": {"type": "string"}}}'},
            '{"item": "lamps"}',
            "lamps",
        ),
        ({"tools": '[{"name": "now"}]'}, '{"name": "now", "arguments": {}}', '"name": "now"'),
    ],
)
def test_the_form_takes_labels_a_source_and_tools(serve, visit, fields, reply, served):
    page = visit(serve(lambda _: reply))
    for name, text in fields.items():
        page.fill(f"[name={name}]", text)
    solve(page, "Do it.")
    expect(page.locator(".served")).to_contain_text(served)
    expect(page.locator(".trust")).to_contain_text("Checked: ")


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
    page = visit(serve(lambda _: "def f(): return 1", human=True, human_timeout=4, log=log))
    page.fill("[name=tests]", "assert f() == 2")
    solve(page, question)
    page.get_by_label("Your answer").fill("def f():\n")
    expect(page.locator("#case .asked")).to_have_text(question)
    expect(page.locator("#case details")).to_contain_text("assert f() == 2")
    expect(page.locator("#deadline")).to_contain_text("is skipped in")
    expect(page.locator(".verdict")).to_have_text("Waits for a person")
    page.keyboard.type("    return 2", delay=420)  # for longer than the timeout
    page.keyboard.press("Control+Enter")
    expect(page.locator(".verdict")).to_have_text("Settled by a person")
    assert json.loads(log.read_text())["resolution"]["status"] == "pass"


def test_a_double_click_settles_one_case_and_an_empty_answer_none(serve, visit):
    page = visit(server := serve(lambda _: WRONG, human=True))
    for number in range(3):
        solve(page, f"Sum {number}")
    expect(page.locator("#waiting")).to_have_text("3 waiting for you")
    page.click("text=Use my answer")
    expect(page.locator("#refused")).to_have_text("the answer is empty")
    page.dblclick("text=Keep the draft", delay=150)
    page.reload()
    expect(page.locator("#waiting")).to_have_text("2 waiting for you")
    server.board.queue.close()


def test_no_key_acts_on_a_case_that_it_was_not_meant_for(serve, visit):
    page = visit(server := serve(lambda _: WRONG, human=True))
    first = server.begin("First")
    expect(page.locator(".asked")).to_have_text("First")
    page.keyboard.press("Enter")
    expect(page.locator("#refused")).to_contain_text("A check fails this draft")
    with server.begin("Second"):
        expect(page.locator("#waiting")).to_contain_text("2")
        first.close()
        expect(page.locator("#refused")).to_contain_text("has ended")
        page.wait_for_timeout(1000)
        page.evaluate(
            "for (const key of 'ss') document.body.dispatchEvent("
            "new KeyboardEvent('keydown', {key, bubbles: true}))"
        )
        expect(page.locator("#refused")).to_contain_text("were ignored")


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


def test_a_hundred_labels_take_no_mouse(words, cli, serve, visit, tmp_path):
    learn(tickets(30), tmp_path / "routine", 0.99)
    with reviewed(cli, tmp_path, rows := tickets(100, seed=1, vague=0.3)) as review:
        page = visit(serve([], review=review))
        for number, row in enumerate(rows):
            page.wait_for_function(
                "text => document.querySelector('.asked')?.textContent === text", arg=row["text"]
            )
            guesses = page.locator(".choice span:nth-of-type(1)").all_inner_texts()
            if number == 0:  # a slip
                page.keyboard.press("3")
                expect(page.locator("#waiting")).to_contain_text("99")
                page.keyboard.press("u")
                expect(page.locator("#waiting")).to_contain_text("100")
            place = guesses.index(row["label"])
            page.keyboard.type(
                f"/{row['label'][1:4]}\n" if number % 10 == 1 else str(place + 1) if place else "\n"
            )
        expect(page.locator("#waiting")).to_have_text("Nothing waits for you")
        until(lambda: read_table(tmp_path / "run/results.csv")[-1]["answer"])
    assert [row["answer"] for row in read_table(tmp_path / "run/results.csv")] == [
        row["label"] for row in rows
    ]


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
    expect(page.locator("#ask")).to_be_hidden()
