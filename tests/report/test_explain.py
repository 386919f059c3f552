"""The content of the page that `explain` writes, and its handling of the output path."""

import io
import os
import re
from base64 import b64decode

import numpy as np
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE, run_cli, simulate_clips, write_clips
from matplotlib import dates
from matplotlib.figure import Figure
from report_helpers import add_whine

import oddhum
from oddhum.audio.simulation import add_transient
from oddhum.report import html
from oddhum.report.evidence import MAX_CARD_COUNT


@pytest.fixture
def render_report(tmp_path):
    def render(model, audio, sample_rate=SAMPLE_RATE, **options):
        oddhum.explain(model, audio, tmp_path / "report.html", sample_rate=sample_rate, **options)
        return (tmp_path / "report.html").read_text("utf-8")

    return render


def extract_text(page):
    return " ".join(re.sub(r"<[^>]*>", "", page.partition("<body>")[2]).split())


def test_explain_returns_rows_of_score(model, healthy_clip, tmp_path):
    output = tmp_path / "new" / "report.html"
    rows = oddhum.explain(model, healthy_clip, output, sample_rate=SAMPLE_RATE)
    assert rows == model.score(healthy_clip, sample_rate=SAMPLE_RATE)
    page = output.read_text("utf-8")
    assert "<h1>The recording is healthy</h1>" in page
    assert f"change {rows[0].change_db:.1f} dB" in page


def test_quiet_and_clipped_windows_have_evidence(model, healthy_clip, render_report):
    page = render_report(
        model, [healthy_clip / 100, (200 * healthy_clip).clip(-1, 1), 0 * healthy_clip]
    )
    assert "2 of 3 recordings are silent" in page
    assert page.count("<audio") == page.count('alt="Spectrum"') == 2


def test_alarm_start_and_end_are_stated(model, healthy_clip, render_report):
    rule = model.alarm_rule
    windows = [
        healthy_clip,
        *rule.needed * [add_whine(healthy_clip)],
        *2 * rule.span * [healthy_clip],
    ]
    text = extract_text(render_report(model, np.concatenate(windows)))
    assert "The recording shows an anomaly" in text
    assert re.search(rf"critical Steady level .* Raised at {rule.needed * CLIP_SECONDS:.1f}–", text)
    assert "ended at" in text


def test_knock_in_every_file_is_shown_as_cause_of_alarm(model, healthy_clip, render_report):
    options = {"sample_rate": SAMPLE_RATE, "at_seconds": 2, "above_db": 25}
    clips = [
        add_transient(healthy_clip, np.random.default_rng(0), **options)
        for _ in range(2 * model.alarm_rule.span)
    ]
    assert {row.verdict for row in model.score(clips, sample_rate=SAMPLE_RATE)} == {"healthy"}
    page = render_report(model, clips)
    assert "show an anomaly</h1>" in page
    assert "knock" in re.search(r"<article.*?</h2>", page, re.S)[0]


def test_faint_lasting_change_is_listed_as_trend(model, healthy_clip, render_report):
    text = extract_text(render_report(model, 20 * [1.5 * healthy_clip]))
    assert re.search(r"trend A lasting change of [23]\.\d dB.* Since 0.0–4.0 s of array 0", text)


def test_single_unfamiliar_window_among_many_is_attributed_to_chance(
    model, healthy_clip, render_report
):
    page = render_report(model, [1.5 * healthy_clip, *120 * [healthy_clip]])
    assert "may be chance: 1 window flagged" in page


def test_fault_name_is_counted_and_escaped(model, healthy_clip, render_report):
    examples = list(map(add_whine, simulate_clips(3, seed=5)))
    labeled = model.label(examples, fault="<i>whine</i>", sample_rate=SAMPLE_RATE)
    page = render_report(labeled, [healthy_clip, add_whine(healthy_clip)])
    assert "Labelled fault &lt;i&gt;whine&lt;/i&gt;: 1 window." in extract_text(page)
    assert "<i>" not in page


def test_running_and_stopped_time(render_report):
    running = simulate_clips(33, seed=0, seconds=1)
    stopped = list(np.random.default_rng(0).normal(0, running[0].std() / 50, (22, SAMPLE_RATE)))
    model = oddhum.fit(running[3:] + stopped[2:], sample_rate=SAMPLE_RATE)
    text = extract_text(render_report(model, np.concatenate(running[3:6] + stopped[:2])))
    assert "The recording is healthy" in text
    assert "running for 3 s, stopped for 2 s" in text
    assert "Both recordings show the machine stopped" in render_report(model, stopped[:2])


def test_timeline_uses_timestamps_of_file_names(
    model, healthy_clip, tmp_path, render_report, monkeypatch
):
    for name in "20260301T060000Z", "20260303T180000Z":
        soundfile.write(tmp_path / f"{name}.wav", healthy_clip, SAMPLE_RATE)
    (tmp_path / "0-truncated.wav").touch()
    figures, save_figure = [], Figure.savefig

    def record_figure(figure, *arguments, **options):
        figures.append(figure)
        save_figure(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", record_figure)
    assert "2026-03-01 06:00:00 UTC" in render_report(model, tmp_path)
    timestamps = dates.num2date(figures[-1].axes[0].lines[0].get_xdata())
    assert [f"{timestamp:%d %H}" for timestamp in timestamps] == ["01 06", "03 18"]


@pytest.mark.parametrize(("sample_rate", "sample_count"), [(200, 200), (25_600, 2560), (50, 128)])
def test_vibration_snapshots_have_charts_and_no_audio(
    render_report, tmp_path, sample_rate, sample_count
):
    snapshots = np.random.default_rng(0).normal(0, 0.01, (30, sample_count, 3)) + np.array(
        [0, 0, 1]
    )
    model = oddhum.fit(list(snapshots[1:]), sample_rate=sample_rate, channel="all")
    snapshots[0, :, 1] += 0.3 * np.sin(np.arange(sample_count))
    np.savetxt(tmp_path / "faulty.csv", snapshots[0], delimiter=",")
    page = render_report(model, tmp_path / "faulty.csv", sample_rate)
    assert "The recording shows an anomaly" in page
    assert "channel <bdi>1</bdi>" in page
    assert 'alt="Spectrum"' in page
    assert "<audio" not in page


def test_page_is_written_when_nothing_can_be_scored(model, tmp_path, render_report):
    (tmp_path / "empty.wav").touch()
    page = render_report(model, [tmp_path / "empty.wav", tmp_path])
    assert "The recording could not be scored" in page
    assert "The file is empty" in page


def test_truncated_list_states_omitted_count(model, render_report, monkeypatch):
    monkeypatch.setattr(html, "MAX_LISTED_RECORDING_COUNT", 5)
    page = render_report(model, 8 * [np.zeros(CLIP_SECONDS * SAMPLE_RATE)])
    assert "Not listed: 3 recordings" in page


def test_page_size_is_bounded_for_long_windows_at_48_khz(render_report):
    rng, sample_rate = np.random.default_rng(0), 48_000
    clips = [rng.normal(0, 0.01, 15 * sample_rate) for _ in range(16)]
    model = oddhum.fit(clips[4:], sample_rate=sample_rate, window=15)
    faulty_clips = [np.diff(samples, prepend=0) for samples in clips[:4]]
    page = render_report(model, faulty_clips, sample_rate, healthy=clips[4:6])
    encoded = re.findall(r'audio/mpeg;base64,([^"]+)', page)
    mp3_rates = [soundfile.info(io.BytesIO(b64decode(mp3))).samplerate for mp3 in encoded]
    assert mp3_rates == 2 * MAX_CARD_COUNT * [sample_rate]
    assert len(page) < 5e6


@pytest.mark.parametrize(
    "name", ["clip.wav", "fan.oddhum", "fan.html", "link.html", "clip.html", "index.html"]
)
def test_file_of_another_kind_is_not_replaced(model, healthy_clip, tmp_path, name):
    for clip_name in "clip.wav", "clip.html":
        soundfile.write(tmp_path / clip_name, healthy_clip, SAMPLE_RATE, format="WAV")
    for model_name in "fan.oddhum", "fan.html":
        model.save(tmp_path / model_name)
    (tmp_path / "link.html").symlink_to("clip.wav")
    (tmp_path / "index.html").write_text("<!doctype html><title>Notes on oddhum</title>")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(oddhum.InputError, match=r"ends in \.html|is not an oddhum report"):
        oddhum.explain(tmp_path / "fan.html", [tmp_path, tmp_path / "clip.html"], tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


def test_full_disk_preserves_previous_report(model, tmp_path, render_report, monkeypatch):
    def raise_disk_full(_):
        raise OSError("No space left on device")

    silence = np.zeros(CLIP_SECONDS * SAMPLE_RATE)
    previous_page = render_report(model, silence)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        render_report(model, [silence, silence])
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [previous_page]


def test_command_runs_without_home_directory(model_path, healthy_directory, tmp_path):
    today = write_clips(tmp_path / "today", simulate_clips(1, seed=2, machine="cyclic"))
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "MPL"))}
    environment["HOME"] = str(tmp_path / "home")
    output = tmp_path / "report.html"
    arguments = model_path, today, "--healthy", healthy_directory, "-o", output
    process = run_cli("explain", *arguments, env=environment)
    assert (process.returncode, process.stdout) == (0, ""), process.stderr
    assert output.read_text("utf-8").count("<audio") == 2


def test_command_refuses_model_as_output(model_path, healthy_directory):
    process = run_cli("explain", model_path, healthy_directory, "-o", model_path)
    assert process.returncode == 2
    assert "ends in .html" in process.stderr
