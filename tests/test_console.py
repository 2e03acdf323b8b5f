"""The console, in headless Chromium."""

import json
import threading

import pytest
from conftest import program
from playwright.sync_api import expect, sync_playwright

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "🐝 So 2 + 2 = 5\nFinal answer: 5"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture
def visit():
    """Opens a server's console. Afterwards no script has failed, and nothing was asked of another origin."""
    faults = []

    def open_console(server):
        page = browser.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto(f"{server.url}/cascade")
        return page

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield open_console
        browser.close()
    assert not faults


def solve(page, prompt):
    page.fill("[name=prompt]", prompt)
    page.click("#solve")


def test_a_task_is_shown_live_with_its_finding_in_place_and_text_stays_text(serve, endpoint, visit):
    release = threading.Event()
    mock = endpoint(f"{MARKUP}\n{WRONG}", lambda _: release.wait(60) and RIGHT)
    page = visit(serve(model=mock.url))
    page.select_option("[name=kind]", "number")
    page.fill("[name=temperature]", "0.3")
    solve(page, MARKUP)
    expect(page.locator("#tasks mark")).to_have_text("2 + 2 = 5")
    expect(page.locator(".verdict")).to_have_text("working…")
    release.set()
    expect(page.locator(".verdict strong")).to_have_text("accepted_repaired")
    expect(page.locator(".served pre")).to_have_text(RIGHT)
    expect(page.locator(".question")).to_have_text(MARKUP)
    assert page.locator("main img, main b").count() == 0 and page.title() == "hive"
    assert mock.bodies[0]["temperature"] == 0.3

    page.fill("[name=tests]", "assert 1")
    solve(page, "Again")
    expect(page.locator("#problem")).to_contain_text("with tests must be code")


def test_a_person_settles_a_case_on_a_server_with_a_key(serve, visit, tmp_path):
    log = tmp_path / "escalation.jsonl"
    page = visit(serve(lambda _: WRONG, human=True, key="made-up", log=log))
    page.fill("#key", "made-up")
    solve(page, "What is 2 + 2?")
    page.get_by_label("Your answer").fill("Four.")
    solve(page, "And again?")
    expect(page.locator("#cases article")).to_have_count(2)  # what was typed is still there
    page.get_by_text("Use my answer").first.click()
    expect(page.locator(".served pre")).to_have_text("Four.")
    assert json.loads(log.read_text())["resolution"]["decisions"] == [{"action": "answer", "text": "Four."}]


def test_a_finished_run_is_shown_from_its_report(serve, script, cli, visit, tmp_path):
    script(lambda request: WRONG if "hard" in str(request.prompt) else RIGHT)
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "easy"}\n' * 60 + '{"prompt": "hard"}\n')
    cli("run", tasks, "--out", tmp_path)
    page = visit(serve([]))
    page.set_input_files("#report", tmp_path / "manifest.json")
    expect(page.locator("#problem")).to_contain_text("not the report.json")
    page.set_input_files("#report", tmp_path / "report.json")
    expect(page.locator("#run-title")).to_contain_text("60 of 61 served")
    page.click("#more")
    expect(page.locator("#items article")).to_have_count(61)
    page.select_option("#filter", "escalated")
    expect(page.locator("#items mark")).to_have_text(["2 + 2 = 5"] * 2)
