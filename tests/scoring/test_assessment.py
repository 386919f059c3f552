from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from experiments import invoke_cli
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips, write_clips
from prerequisites import get_dataset_path
from scipy import signal
from scored_windows import create_windows

import oddhum
from oddhum.audio.simulation import add_transient
from oddhum.audio.sources import find_sources
from oddhum.scoring.alarm_rule import AlarmRule
from oddhum.scoring.assessment import assess_recordings

RULE = AlarmRule(needed=4, span=6)


def assess_letters(letters):
    return assess_recordings(create_windows(letters), RULE)


def score_audio(model, audio):
    return list(model.score_windows(model.extract_sources(find_sources(audio, SAMPLE_RATE))))


def simulate_knocks(count):
    rng, options = np.random.default_rng(0), {"seconds": 0.02, "above_db": 12}
    return [
        add_transient(clip, rng, sample_rate=SAMPLE_RATE, at_seconds=rng.uniform(0, 3.9), **options)
        for clip in simulate_clips(count, seed=4)
    ]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("u..", "unfamiliar"),
        ("u......u....", "healthy"),
        ("A..A..", "anomaly"),
        ("NNNN........", "anomaly"),
        ("A...........", "unfamiliar"),
        ("..q___q...", "healthy"),
        ("______", "stopped"),
        ("..ssss..", "silent"),
    ],
)
def test_file_verdict(letters, expected):
    assert assess_letters(letters).verdict == expected


def test_inserting_a_healthy_window_never_makes_an_anomalous_file_pass():
    for length in range(1, 8):
        for letters in map("".join, product("A.", repeat=length)):
            verdict = assess_letters(letters).verdict
            assert verdict.is_flagged == ("A" in letters)
            if 3 * letters.count("A") >= length:
                assert verdict == "anomaly", letters


def test_one_bang_across_two_windows_of_a_long_file_passes():
    windows = create_windows("....AA....")
    for index in 4, 5:
        windows[index] = replace(windows[index], segment_levels_db=np.array([0] * 6 + [15] * 2))
    assert assess_recordings(windows, RULE).verdict == "healthy"


def test_alarm_of_one_file_does_not_change_the_verdict_of_the_next():
    windows = create_windows("AAAA", "first") + create_windows("u.......", "second")
    assessment = assess_recordings(windows, RULE)
    assert assessment.file_verdicts == {"first": "anomaly", "second": "healthy"}
    [alarm] = assessment.alarms
    assert (alarm.raised_index, alarm.cleared_index, len(alarm.evidence)) == (3, 8, 4)


def test_knock_in_every_short_file_exits_1_without_changing_rows(model, model_path, tmp_path):
    directory = write_clips(tmp_path / "knocks", simulate_knocks(2 * model.alarm_rule.needed))
    rows = model.score(directory)
    assert sum(row.verdict == "healthy" for row in rows) > 0.7 * len(rows)
    assert model.score(rows[-1].file) == rows[-1:]
    result = invoke_cli("score", model_path, directory, status=1)
    assert "a knock repeats" in result.stderr


def test_knock_in_every_window_of_one_file_gives_anomaly_rows(model):
    rows = model.score(np.concatenate(simulate_knocks(8)), sample_rate=SAMPLE_RATE)
    assert [row.verdict == "anomaly" for row in rows] == [False] * 2 + [True] * 6


def test_unrelated_bangs_raise_nothing(model):
    rng, clips = np.random.default_rng(0), simulate_clips(30, seed=5)
    for index, clip in enumerate(clips):
        low_hz = 500 + 1500 * (index % 4)
        bandpass = signal.butter(4, [low_hz, low_hz + 800], "band", fs=SAMPLE_RATE, output="sos")
        burst = signal.sosfilt(bandpass, rng.standard_normal(1600) * np.hanning(1600))
        start = rng.integers((CLIP_SECONDS - 1) * SAMPLE_RATE)
        clip[start : start + len(burst)] += 3 * clip.std() * burst / burst.std()
    windows = score_audio(model, clips)
    assert sum(scored.transient_db > 0 for scored in windows) > 25
    assert not assess_recordings(windows, model.alarm_rule).alarms


def test_healthy_pc_fan_runs_have_no_knock_and_no_stop():
    runs = sorted(get_dataset_path("pc-fan/normal").iterdir())
    for run in runs[1], runs[4], runs[5]:
        model = oddhum.fit([other for other in runs if other != run])
        assert not len(model.stopped_set)
        assessment = assess_recordings(score_audio(model, run), model.alarm_rule)
        assert not any("knock" in row.reason for each in assessment.alarms for row in each.evidence)
