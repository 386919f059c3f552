"""Every job of the pages, in headless Chromium."""

import csv
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import prerequisites
import pytest
from playwright.sync_api import expect, sync_playwright

import oddhum

MARKUP = "<img src=x onerror=alert(1)></b>{{7*7}}泵"
TIME_ZONE = "Asia/Kolkata"
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
PLAY_ALL = """players => Promise.all(players.map(async player => {
    await player.play();
    player.pause();
    return player.duration;
}))"""


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-gpu", "--disable-background-networking", "--disable-quic"]
    flags.append("--autoplay-policy=no-user-gesture-required")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        chromium = prerequisites.find_executable("chromium")
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a violation of the content security policy."""
    errors = []
    with browser.new_context(timezone_id=TIME_ZONE, locale="en-GB", viewport=DESKTOP) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda item: "Security Policy" in item.text and errors.append(item.text))
        yield page
    assert errors == []


def click_control(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()
    page.wait_for_load_state()


def test_alarm_appears_live_and_is_reviewed_by_keyboard(site, page, faulty_clips, healthy_clip):
    site.add_machine("fan").add_machine(MARKUP).add_recordings([healthy_clip], 0)
    with site.serve() as client:
        page.goto(f"{client.base_url}/inbox")
        expect(page.get_by_text("Nothing is open")).to_be_visible()
        click_control(page, "Site", "link")
        expect(page.locator(".card .status")).to_have_text(["Starting", "Healthy"])
        page.get_by_role("link", name="fan").focus()
        site.add_recordings(faulty_clips, 1)
        expect(page.locator(".card .status")).to_have_text(["Alarm: anomaly", "Healthy"])
        expect(page.locator(".card h2")).to_have_text([MARKUP, "fan"])
        expect(page.get_by_role("link", name="fan")).to_be_focused()
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")

        expect(page.get_by_text("not reviewed")).to_be_visible()
        started_at = datetime.fromisoformat(page.locator("time").first.get_attribute("datetime"))
        local_time = f"{started_at.astimezone(ZoneInfo(TIME_ZONE)):%H:%M}"
        expect(page.locator("time").first).to_contain_text(local_time)
        page.get_by_role("button", name="Acknowledge").press("Enter")
        expect(page.get_by_text("Acknowledged.")).to_be_visible()
        click_control(page, "Undo")
        click_control(page, "Mute for 8 hours")
        expect(page.get_by_text("Muted until")).to_be_visible()
        click_control(page, "Unmute")
        click_control(page, "Inbox", "link")
        click_control(page, "Acknowledge")
        click_control(page, "Log", "link")
        expect(page.locator("[id^=action-]")).to_contain_text(
            ["acknowledged", "undid: muted", "muted for 8 h", "undid: acknowledged", "undone"]
        )

        click_control(page, "Site", "link")
        click_control(page, MARKUP, "link")
        with page.expect_download() as download:
            page.get_by_role("link", name="Windows CSV").click()
        with download.value.path().open() as file:
            verdicts = [row["verdict"] for row in csv.DictReader(file)]
        assert verdicts == ["anomaly"] * len(faulty_clips)
        assert page.locator("main img").count() == 0
    expect(page.get_by_role("alert")).to_contain_text("The server is not responding")
    expect(page.get_by_text("Alarm: anomaly")).to_be_hidden()


def test_label_and_update_change_the_model_and_can_be_undone(
    site, page, model, faulty_clips, healthy_clip, wait_until
):
    model_path = site.root / "0.oddhum"
    site.add_machine().add_recordings([*[healthy_clip] * model.alarm_rule.span, *faulty_clips])
    with site.serve() as client:
        wait_until(lambda: len(client.get_windows()) == len(faulty_clips) + model.alarm_rule.span)
        path = f"/alarms/{client.get_machine()['alarm_id']}"
        page.goto(f"{client.base_url}{path}")
        expect(page.locator("audio")).to_have_count(2)
        assert page.locator("audio").evaluate_all(PLAY_ALL) == pytest.approx([4, 4], abs=0.2)
        expect(page.get_by_role("img", name="Spectrum")).to_be_visible()
        assert client.get(f"{path}/clips/0").content.startswith(b"RIFF")

        page.get_by_label("This was a fault named").fill(MARKUP)
        click_control(page, "Label")
        expect(page.locator("#history")).to_contain_text(MARKUP)
        assert list(oddhum.load(model_path).faults) == [MARKUP]
        assert client.post(f"{path}/update", data={"force": True}).status_code == 409
        click_control(page, "Undo")
        assert not oddhum.load(model_path).faults

        assert client.post(f"{path}/update").status_code == 409
        click_control(page, "This was fine", "link")
        expect(page.get_by_text("grossly anomalous")).to_be_visible()
        assert len(oddhum.load(model_path).reference_set) == len(model.reference_set)
        page.get_by_label("I have checked the machine").check()
        click_control(page, "Learn as healthy")
        expect(page.get_by_text("Closed.")).to_be_visible()
        assert client.get_machine()["alarm"] is None
        assert (
            oddhum.load(model_path).score(faulty_clips[0], sample_rate=16_000)[0].verdict
            == "healthy"
        )

        updated_content = model_path.read_bytes()
        model.calibrate(false_alarm_rate=0.02).save(model_path)
        click_control(page, "Undo")
        expect(page.get_by_role("alert")).to_contain_text("The model has changed since")
        model_path.write_bytes(updated_content)
        page.go_back()
        click_control(page, "Undo")
        expect(page.get_by_text("not reviewed")).to_be_visible()
        assert len(oddhum.load(model_path).reference_set) == len(model.reference_set)


def test_multichannel_table_machine_learns_and_shows_evidence(site, page, wait_until):
    rng, seconds = np.random.default_rng(0), np.arange(2000) / 1000
    site.add_machine(has_model=False, learn=40, channel="all", sample_rate=1000)
    for index in range(40):
        axes = rng.normal(size=(2000, 3))
        axes[:, 1] += 5 * (index >= 20) * np.sin(2 * np.pi * 120 * seconds)
        path = site.root / "input0" / f"{index}.csv"
        np.savetxt(path, axes, "%.4f", ",", header="x,y,z", comments="")
    with site.serve() as client:
        wait_until(lambda: client.get_machine()["alarm"])
        page.goto(f"{client.base_url}/machines/pump")
        expect(page.locator(".chart svg")).to_have_count(4)
        click_control(page, "Review", "link")
        expect(page.get_by_text("against the current model, channel y")).to_be_visible()


def test_login_returns_to_the_requested_page(site, page, monkeypatch):
    monkeypatch.setenv("ODDHUM_PASSWORD", "correct horse")
    with site.add_machine().serve() as client:
        page.goto(f"{client.base_url}/machines/pump")
        page.get_by_label("Password").fill("incorrect")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("incorrect")
        page.get_by_label("Password").fill("correct horse")
        page.keyboard.press("Enter")
        expect(page.get_by_text("No windows in this period.").first).to_be_visible()
        click_control(page, "Sign out")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_demo_charts_and_layout_work_without_other_hosts(site, page):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    with site.serve(demo=True) as client:
        page.goto(str(client.base_url))
        expect(page.get_by_text("Simulated site.")).to_be_visible()
        expect(page.locator(".card .status")).to_contain_text(["Alarm", "Trending", "Learning"])
        assert page.locator(".sparkline").count() == 5

        click_control(page, "Air compressor", "link")
        score_chart = page.locator("[data-chart=score]")
        expect(score_chart.locator(".span.stopped").first).to_be_visible()
        score_chart.press("ArrowLeft")
        expect(score_chart.locator("output")).to_contain_text("stopped of")
        page.goto(f"{client.base_url}/machines/Press slide")
        for period, marker_count in ("Hour", 0), ("Week", 1), ("Year", 1):
            click_control(page, period, "link")
            expect(page.locator(".chart svg")).to_have_count(4)
            assert score_chart.locator(".marker").count() == marker_count
        assert score_chart.locator(".model-change").count() == 1

        click_control(page, "Inbox", "link")
        click_control(page, "Exhaust fan", "link")
        expect(page.get_by_text("Plan an inspection")).to_be_visible()
        click_control(page, "Acknowledge")
        assert client.get_machine("Exhaust fan")["state"] != "trend"

        page.set_viewport_size(PHONE)
        alarm_path = f"/alarms/{client.get_machine('Feed pump')['alarm_id']}"
        for path in "/", "/inbox", "/log", "/machines/Exhaust fan", alarm_path, "/absent":
            page.goto(f"{client.base_url}{path}")
            expect(page.get_by_text("Loading…")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
    assert all(url.startswith((str(client.base_url), "data:")) for url in urls)
