"""The page of `explain`, in headless Chromium."""

import os
import sys

import numpy as np
import prerequisites
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips, write_clips
from playwright.sync_api import sync_playwright
from report_helpers import add_whine

import oddhum
from oddhum.audio.simulation import add_transient

MARKUP_NAME = "<img src=x onerror=\"document.title='run'\">{{7*7}}$\\x$&amp;泵" + 100 * "w"
OFFLINE_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
COMMON_CHARTS = ["Spectrum", "Spectrogram", "Impacts", "Rhythm"]
DECODE_AUDIO_SCRIPT = """audios => Promise.all(audios.map(async audio => {
    await audio.play();
    audio.pause();
    const bytes = Uint8Array.from(atob(audio.src.split(",")[1]), char => char.charCodeAt(0));
    const buffer = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(bytes.buffer);
    return [buffer.duration, buffer.getChannelData(0).reduce((a, b) => Math.max(a, b))];
}))"""
FIND_OVERFLOW_SCRIPT = """elements => elements
    .filter(element => element.getBoundingClientRect().right > innerWidth
        || element.scrollWidth > element.clientWidth + 1 && element.clientWidth)
    .map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    chromium = prerequisites.find_executable("chromium")
    with sync_playwright() as playwright:
        flags = [*OFFLINE_FLAGS, "--autoplay-policy=no-user-gesture-required"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def report(model, healthy_directory, healthy_clip, tmp_path_factory):
    """The URL of a report on every kind of recording, and the rows of `score`."""
    directory = tmp_path_factory.mktemp("today")
    anomalous_clip = add_whine(healthy_clip)
    with_transient = add_transient(
        anomalous_clip, np.random.default_rng(0), sample_rate=SAMPLE_RATE, at_seconds=2, above_db=25
    )
    write_clips(
        directory,
        [
            healthy_clip,
            with_transient,
            healthy_clip / 100,
            np.tile(healthy_clip, 20),
            healthy_clip,
            healthy_clip,
        ],
    )
    name = "anomalous" if sys.platform == "win32" else MARKUP_NAME
    soundfile.write(directory / f"{name}.wav", anomalous_clip, SAMPLE_RATE)
    (directory / "notes.wav").write_text("not audio")
    output = directory / "report.html"
    oddhum.explain(model, directory, output, healthy=healthy_directory)
    return output.as_uri(), model.score(directory)


def test_page_makes_no_requests_and_loads_every_image(page, report):
    requests, console_messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(report[0])
    assert [url for url in requests if not url.startswith("data:")] == [report[0]]
    assert console_messages == []  # Content-Security-Policy violations are logged here
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == 1 + 3 * len(COMMON_CHARTS)
    assert all(widths)


def test_verdicts_and_reasons_match_score(page, report):
    url, rows = report
    page.goto(url)
    assert page.inner_text("h1") == "2 of 8 recordings show an anomaly"
    table_text = page.inner_text("#verdicts").lower()
    for row in rows:
        if row.verdict != "healthy":
            assert row.file.lower() in table_text
            assert row.reason.lower() in table_text
            assert row.score is None or f"{row.score:.2f}" in table_text
    page.click("summary")
    assert page.locator("details tbody tr:visible").count() == 8
    assert "0 of 20 windows flagged" in page.inner_text("details")
    page.get_by_role("link", name="Evidence").first.click()
    assert max(rows, key=lambda row: row.score or 0).file in page.inner_text(":target")


def test_every_player_decodes_its_window(page, report):
    page.goto(report[0])
    clips = page.locator("audio").evaluate_all(DECODE_AUDIO_SCRIPT)
    assert len(clips) == 6
    for seconds, peak in clips:
        assert seconds == pytest.approx(CLIP_SECONDS, abs=0.15)
        assert 0.001 < peak <= 1


@pytest.mark.parametrize("width", [320, 390, 721, 1280])
def test_no_horizontal_overflow(page, report, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report[0])
    page.click("summary")
    assert page.locator("html, body *").evaluate_all(FIND_OVERFLOW_SCRIPT) == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject undecodable file names")
def test_markup_and_undecodable_bytes_in_names_are_escaped(page, model, tmp_path):
    model.save(path := tmp_path / "<b>.oddhum")
    (tmp_path / os.fsdecode(b"caf\xe9\x1b<script>.wav")).touch()
    oddhum.explain(path, tmp_path, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert "<b>.oddhum" in page.inner_text("header")
    assert r"caf\udce9\x1b<script>.wav" in page.inner_text("#verdicts")


@pytest.mark.parametrize(
    ("method", "denoiser_charts"),
    [
        ("baseline", []),
        ("nmf", ["Denoised", "Denoiser residual"]),
        ("nncp", ["Denoised", "Denoiser residual"]),
    ],
)
def test_autoencoder_methods_add_diagnostic_maps(page, tmp_path, method, denoiser_charts):
    model = oddhum.fit(
        simulate_clips(12, seed=0, seconds=1),
        sample_rate=SAMPLE_RATE,
        method=method,
        rank=3 if denoiser_charts else None,
    )
    faulty_clips = simulate_clips(1, seed=2, seconds=1, fault="whine")
    oddhum.explain(model, faulty_clips, tmp_path / "report.html", sample_rate=SAMPLE_RATE)
    page.goto((tmp_path / "report.html").as_uri())
    loaded_alts_script = (
        "images => images.filter(image => image.naturalWidth).map(image => image.alt)"
    )
    charts = page.locator("article img").evaluate_all(loaded_alts_script)
    assert charts == [*COMMON_CHARTS, *denoiser_charts, "Reconstruction error"]
