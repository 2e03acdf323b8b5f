"""The proxy's console and /metrics, over HTTP and in headless Chromium."""

import asyncio
import json
import threading
import time
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from aiohttp import web
from conftest import until
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from stores import add_job, judge, new_store, serving, write_status

from hive.core.errors import HiveError
from hive.proxy import console
from hive.proxy.keys import Keys
from hive.proxy.metrics import STAGES
from hive.proxy.passes import Passes
from hive.proxy.records import Status, Template
from hive.proxy.store import BOOK, Book

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture
def site(tmp_path):
    """The console's routes, before one that stands for the relay's and answers 418."""
    store, loop = new_store(tmp_path), asyncio.new_event_loop()
    keys, app = Keys(store.salt), web.Application()
    runner = web.AppRunner(app, shutdown_timeout=0.1)

    async def relay(_):
        return web.Response(status=418)

    async def start():
        (passes := Passes()).counts |= {"job": 4000, "unread": 321}
        app.add_routes([*console.routes(store, keys, "2/10", passes), web.route("*", "/{_:.*}", relay)])
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()

    async def accept(bearer):
        keys.accept(key := keys.key_of("", [(b"authorization", f"Bearer {bearer}".encode())]), time.time())
        return await keys.owner_of(key)

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def send(path, key=None, method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request(
            method, path, headers=headers | ({"authorization": f"Bearer {key}"} if key else {})
        )
        with connection.getresponse() as reply:
            return reply.status, reply.read().decode()

    (thread := threading.Thread(target=loop.run_forever)).start()
    run(start())
    port = runner.addresses[0][1]
    url = f"http://127.0.0.1:{port}"
    yield SimpleNamespace(store=store, url=url, send=send, owner=lambda key: run(accept(key)))
    run(runner.cleanup())
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def samples(text):
    families = text_string_to_metric_families(text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_the_token_sees_every_job_and_nobody_sees_one_without_a_key(site):
    names = sorted(add_job(site.store, owner=owner).name for owner in ("ann", "bob"))
    found = json.loads(site.send("/cascade/jobs", site.store.token)[1])
    assert [job["name"] for job in found["jobs"]] == names and found["passed"] == 4321
    for path in ("/cascade/jobs", f"/cascade/jobs/{names[0]}"):
        assert site.send(path)[0] == site.send(path, " ")[0] == 401
        assert "intent" not in site.send(path, "é" + site.store.token)[1]
    assert site.send(f"/cascade/jobs/{names[0]}/hold", method="POST")[0] == 401


def test_a_key_sees_and_holds_its_own_jobs_and_cannot_tell_whether_there_are_others(site):
    own = add_job(site.store, owner=site.owner("sk-ann"))
    other = add_job(site.store, "Bob's secret.", owner=site.owner("sk-bob"))
    (add_job(site.store, owner="cy").folder / BOOK).write_text("no database")

    def seen():
        gets = [
            site.send(path, "sk-ann") for path in ("/cascade/jobs", f"/cascade/jobs/{other.name}", "/metrics")
        ]
        return [*gets, site.send(f"/cascade/jobs/{other.name}/hold", "sk-ann", "POST")]

    among_others = seen()
    assert own.name in among_others[0][1] and own.name in among_others[2][1] and not other.is_held
    assert json.loads(among_others[0][1]).keys() == {"jobs"} and "passed" not in among_others[2][1]
    for book in site.store.books():
        if book.name != own.name:
            book.forget()
    assert seen() == among_others
    assert site.send(f"/cascade/jobs/{own.name}/hold", "sk-ann", "POST")[0] == 200 and own.is_held


def test_a_page_from_another_origin_changes_nothing(site):
    hold = f"/cascade/jobs/{(book := add_job(site.store)).name}/hold"
    assert site.send(hold, site.store.token, "POST", origin="http://other.test")[0] == 403
    assert site.send(hold, site.store.token)[0] == 404 and not book.is_held
    assert site.send(hold, site.store.token, "POST", origin=site.url)[0] == 200 and book.is_held


def test_none_of_its_requests_reaches_the_relay(site):
    assert site.send("/v1/models")[0] == 418
    for path in ("/cascade/x/y", "/cascade/a%0Ab", "/cascade/..%2Fstore.py", "/cascade/jobs/", "/metrics"):
        assert {site.send(path, method=method)[0] for method in ("OPTIONS", "POST", "DELETE")} == {404}
    assert site.send("/cascade/..%2Fstore.py")[0] == 404


def test_metrics_have_the_figures_and_no_text_of_an_owner(site):
    judge(book := add_job(site.store))
    name, (status, text) = book.name, site.send("/metrics")
    wanted = {"calls_total": 2000, "local_calls_total": 800, "agreed_calls_total": 194, "saved_usd": 0.88}
    assert status == 200 and {key: samples(text)[f"hive_proxy_{key}", name] for key in wanted} == wanted
    assert samples(text)["hive_proxy_stage", name, "serving"] == 1
    assert [samples(text)["hive_proxy_judged_right", name, who] for who in ("hive", "teacher")] == [3, 2]
    assert samples(text)["hive_proxy_passed_total", "unread"] == 321
    known = {name, *STAGES, *Passes().counts, "hive", "teacher"}
    assert {label for _, *labels in samples(text) for label in labels} == known


@pytest.mark.parametrize("header", ["host", "x-forwarded-for", "x-api-key"])
def test_a_scrape_needs_the_token_unless_it_comes_straight_from_this_machine_with_no_key(site, header):
    name = add_job(site.store).name
    assert site.send("/metrics", **{header: "other.test"})[0] == 401
    assert name in site.send("/metrics", site.store.token, **{header: "other.test"})[1]


def test_a_remote_scrape_needs_the_token(site, monkeypatch):
    monkeypatch.setattr(web.BaseRequest, "remote", "192.0.2.1")
    assert site.send("/metrics")[0] == 401 and site.send("/metrics", site.store.token)[0] == 200


def test_calls_pass_while_the_store_is_read_and_a_job_forgotten_meanwhile_is_left_out(site, monkeypatch):
    add_job(site.store)
    passed, part = [], Book.part

    def meanwhile(book, name):
        passed.append(site.send("/v1/models")[0])  # which would never return on the event loop
        book.forget()
        return part(book, name)

    monkeypatch.setattr(Book, "part", meanwhile)
    assert json.loads(site.send("/cascade/jobs", site.store.token)[1])["jobs"] == [] and passed == [418]


def test_a_bad_price_is_refused_at_the_start(tmp_path):
    with pytest.raises(HiveError, match="price must be"):
        console.routes(new_store(tmp_path), Keys(b""), "cheap", int)


@pytest.fixture
def page(browser, site):
    """As narrow as a phone. Afterwards no script has failed, and nothing was asked of another origin."""
    page, faults = browser.new_page(viewport={"width": 390, "height": 720}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
    yield page
    page.context.close()
    assert not faults


def test_a_person_watches_a_job_appear_and_holds_it(site, page):
    page.goto(f"{site.url}/cascade#{site.store.token}")
    expect(view := page.locator("main")).to_contain_text("No jobs yet. 4,321 requests")
    assert site.store.token not in page.url
    book = add_job(site.store, MARKUP, status=Status(why=MARKUP), template=Template(MARKUP, "x" * 300))
    (add_job(site.store, owner="bob").folder / BOOK).write_text("no database")
    page.click("a.title")
    expect(view).to_contain_text("only once it has proved that at least 95%")
    expect(view).to_contain_text(f"hive review {book.folder} --audit 100")
    write_status(book, serving())
    judge(book)
    page.reload()
    for words in (
        "$0.88",
        "agreed with the upstream on 194 of 200",
        "city199 of 200",
        "It began to serve.",
        "right on 2 of 3",
    ):
        expect(view).to_contain_text(words)
    expect(page.locator("pre")).to_have_text([MARKUP, f"{MARKUP}the part that varies{'x' * 300}"])
    heights = [float(point.split(",")[1]) for point in page.get_attribute("polyline", "points").split()]
    zero, whole = (float(page.locator("svg line").nth(n).get_attribute("y1")) for n in (0, 4))
    assert {round((zero - y) / (zero - whole), 3) for y in heights} == {0, 0.8}
    assert not page.locator("img").count() and page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("switch").click()
    expect(view).to_contain_text("While the job is held")
    assert book.is_held
    page.get_by_role("switch").click()
    until(lambda: not book.is_held)
    book.forget()
    page.click("text=All jobs")
    expect(view).to_contain_text("is damaged")


def test_a_typed_key_shows_its_own_jobs_and_is_not_stored(site, page):
    add_job(site.store, "Ann's job.", owner=site.owner("sk-ann")), add_job(site.store, "Bob's job.")
    page.goto(f"{site.url}/cascade")
    page.fill("#key", "sk-ann")
    page.keyboard.press("Enter")
    expect(page.locator("a.title")).to_contain_text(["Ann's job."])
    assert page.locator("a.title").count() == 1
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
