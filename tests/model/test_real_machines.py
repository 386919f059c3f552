"""Floors under the figures of docs/accuracy.md, on the real recordings."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from prerequisites import get_dataset_path
from sklearn.metrics import roc_auc_score

import oddhum

DCASE = [
    ("dcase2020/slider", "*_id_02_*"),
    ("dcase2020/slider", "*_id_06_*"),
    ("dcase2021/gearbox", "*"),
    ("dcase2023/valve", "*"),
]


def list_files(directory, pattern):
    return sorted(get_dataset_path(directory).glob(pattern))


def list_verdicts(model, audio):
    return [row.verdict for row in model.score(audio)]


def test_mean_auc_on_dcase_machines():
    aucs = []
    for directory, pattern in DCASE:
        model = oddhum.fit(list_files(directory, f"train/{pattern}"))
        rows = model.score(list_files(directory, f"*test/{pattern}"))
        aucs.append(roc_auc_score(["anomaly_" in r.file for r in rows], [r.score for r in rows]))
        assert not model.provisional
        assert all(row.reason for row in rows if row.verdict.is_flagged)
    assert np.mean(aucs) > 0.89


def test_false_alarm_rate_holds_when_cross_validated():
    p_values = []
    for directory, pattern in DCASE:
        files = list_files(directory, f"*/{pattern}")
        healthy = np.random.default_rng(0).permutation([f for f in files if "normal_" in f.name])
        for held_out in np.array_split(healthy, 3):
            model = oddhum.fit([file for file in healthy if file not in held_out])
            p_values += [row.p_value for row in model.score(list(held_out))]
    assert 0.03 <= np.mean(np.array(p_values) < 0.05) <= 0.07
    assert np.mean(np.array(p_values) < 0.01) <= 0.02


def test_held_out_pc_fan_runs_are_healthy_and_faults_are_anomalies():
    runs, healthy, faulty = list_files("pc-fan/normal", "*"), [], []
    for run in runs:
        model = oddhum.fit([other for other in runs if other != run])
        healthy += list_verdicts(model, run)
        faulty += list_verdicts(model, get_dataset_path("pc-fan/abnormal"))
    assert healthy.count("anomaly") <= 0.05 * len(healthy)
    assert healthy.count("healthy") >= 0.9 * len(healthy)
    assert faulty.count("anomaly") >= 0.85 * len(faulty)
    assert faulty.count("healthy") <= 0.02 * len(faulty)


@pytest.mark.parametrize("method", ["signature", "nncp"])
def test_compressor_faults_are_anomalies(method):
    model = oddhum.fit(get_dataset_path("compressor/normal"), method=method)
    verdicts = list_verdicts(model, get_dataset_path("compressor/abnormal"))
    assert "healthy" not in verdicts
    assert verdicts.count("anomaly") >= 0.85 * len(verdicts)


@pytest.mark.parametrize(("clip_count", "gain"), [(55, 0.5), (11, 2), (8, 2)])
def test_odd_compressor_clip_hides_no_fault(clip_count, gain):
    files = list_files("compressor/normal", "*.flac")
    samples, sample_rate = soundfile.read(files[56])
    updated = oddhum.fit(files[:clip_count]).update(
        gain * samples, sample_rate=sample_rate, force=True
    )
    assert "healthy" not in list_verdicts(updated, get_dataset_path("compressor/abnormal"))


def test_compressor_faults_get_their_names():
    model, rng = oddhum.fit(get_dataset_path("compressor/normal")), np.random.default_rng(0)
    outcomes = []
    for _ in range(3):
        labeled, test_files = model, []
        for directory in list_files("compressor-faults", "*"):
            files = list(rng.permutation(sorted(directory.iterdir())))
            labeled = labeled.label(files[:3], fault=directory.name)
            test_files += files[3:]
        rows = labeled.score(test_files)
        outcomes += [row.fault and row.fault == Path(row.file).parent.name for row in rows]
    assert outcomes.count(True) >= 0.7 * len(outcomes)
    assert outcomes.count(False) <= 0.1 * len(outcomes)


def test_ceiling_fan_auc_with_both_speeds_and_all_axes():
    speeds = [sorted(speed.iterdir()) for speed in list_files("ceiling-fan/normal", "*")]
    model = oddhum.fit([*files[:48] for files in speeds], sample_rate=200, channel="all")
    rows = model.score(
        [
            *(path for files in speeds for path in files[48:]),
            get_dataset_path("ceiling-fan/abnormal"),
        ]
    )
    assert roc_auc_score(["abnormal" in r.file for r in rows], [r.score for r in rows]) >= 0.96
