"""The data behind evidence cards: window details and audio excerpts."""

import io
import tracemalloc

import numpy as np
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips, write_clips
from report_helpers import add_whine

import oddhum
from oddhum.audio.simulation import WHINE_HZ
from oddhum.audio.sources import find_sources
from oddhum.audio.windows import Window
from oddhum.report.audio_excerpts import encode_excerpts
from oddhum.report.evidence import create_evidence_cards
from oddhum.report.summary import select_evidence_windows, summarize_windows
from oddhum.report.window_details import collect_window_details, find_nearest_healthy_windows
from oddhum.support.progress import ignore_progress


def select_windows(model, sources):
    summary = summarize_windows(model, model.score_windows(model.extract_sources(sources)))
    return select_evidence_windows(summary, 1)


def decode_excerpt(excerpt):
    return soundfile.read(io.BytesIO(excerpt.mp3))


def test_details_describe_faulty_window_of_long_recording(model, healthy_clip):
    faulty_clip = add_whine(healthy_clip)
    recording = np.concatenate([healthy_clip, healthy_clip, faulty_clip, healthy_clip])
    sources = find_sources(recording, SAMPLE_RATE)
    [details] = collect_window_details(model, select_windows(model, sources), sources)
    assert details.row.start == 2 * CLIP_SECONDS
    np.testing.assert_array_equal(details.window.samples[0], faulty_clip)
    assert any(one.low_hz < WHINE_HZ < one.high_hz for one in details.get_findings("steady"))
    assert all(finding.text in details.row.reason for finding in details.findings)


def test_faulty_channel_is_shown_and_played():
    left, right = simulate_clips(25, seed=0, seconds=1), simulate_clips(25, seed=1, seconds=1)
    clips = [np.stack(channels, axis=1) for channels in zip(left, right, strict=True)]
    model = oddhum.fit(clips[1:], sample_rate=SAMPLE_RATE, channel="all")
    faulty_clip = np.stack([left[0], add_whine(right[0])], axis=1)
    sources = find_sources(faulty_clip, SAMPLE_RATE)

    [details] = collect_window_details(model, select_windows(model, sources), sources)
    centers_hz = model.extractor.analyzer.steady_filterbank.centers_hz
    assert centers_hz[details.changes_db["steady"][0].argmax()] == pytest.approx(WHINE_HZ, rel=0.05)
    [card] = create_evidence_cards(model, sources)
    assert card.channel_name == "1"
    samples, sample_rate = decode_excerpt(card.excerpts[0])
    peak_hz = np.abs(np.fft.rfft(samples)).argmax() * sample_rate / len(samples)
    assert peak_hz == pytest.approx(WHINE_HZ, abs=2)


def test_nearest_healthy_window_excludes_flagged_candidates(model, healthy_clip):
    faulty_clip = add_whine(healthy_clip)
    faulty_sources = find_sources(faulty_clip, SAMPLE_RATE)
    selected = select_windows(model, faulty_sources)
    candidates = find_sources([*simulate_clips(5, seed=3), faulty_clip, healthy_clip], SAMPLE_RATE)
    [window] = find_nearest_healthy_windows(model, selected, candidates, ignore_progress)
    np.testing.assert_array_equal(window.samples[0], healthy_clip)
    with pytest.raises(oddhum.InputError, match="no window of the --healthy recordings"):
        find_nearest_healthy_windows(model, selected, faulty_sources, ignore_progress)


def test_file_changed_after_scoring_error(model, healthy_clip, tmp_path):
    sources = find_sources(write_clips(tmp_path, [healthy_clip]))
    selected = select_windows(model, sources)
    sources[0].write_text("replaced")
    with pytest.raises(oddhum.InputError, match=r"000\.wav changed"):
        collect_window_details(model, selected, sources)


def test_long_recording_is_reread_in_bounded_memory(model, healthy_clip, tmp_path):
    window_count = 300
    with soundfile.SoundFile(tmp_path / "long.wav", "w", SAMPLE_RATE, 1) as file:
        for samples in [*window_count * [healthy_clip], add_whine(healthy_clip)]:
            file.write(samples)
    sources = find_sources(tmp_path)
    selected = select_windows(model, sources)
    tracemalloc.start()
    [details] = collect_window_details(model, selected, sources)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert details.window.start == window_count * CLIP_SECONDS
    assert peak_bytes < window_count * healthy_clip.nbytes / 2


@pytest.mark.parametrize("sample_rate", [1_000, 16_000, 44_100, 96_000])
def test_excerpts_preserve_pitch_and_relative_level_without_offset(sample_rate):
    tone = np.sin(2 * np.pi * 300 * np.arange(2 * sample_rate) / sample_rate).astype(np.float32)
    windows = [Window("", 0, 0.3 + level * tone[None], sample_rate) for level in (0.02, 0.01)]
    (loud, mp3_rate), (quiet, _) = map(decode_excerpt, encode_excerpts(windows, center_seconds=1))
    assert np.abs(np.fft.rfft(loud)).argmax() * mp3_rate / len(loud) == pytest.approx(300, abs=1)
    assert loud.std() / quiet.std() == pytest.approx(2, rel=0.03)
    assert 0.4 < np.abs(loud).max() < 1


def test_excerpt_of_long_window_contains_center():
    noise = np.random.default_rng(0).normal(size=(1, 60 * SAMPLE_RATE)).astype(np.float32)
    [excerpt] = encode_excerpts([Window("", 120, noise, SAMPLE_RATE)], center_seconds=58)
    assert (excerpt.start, excerpt.end) == (170, 180)
    assert len(decode_excerpt(excerpt)[0]) == pytest.approx(10 * SAMPLE_RATE, rel=0.02)
