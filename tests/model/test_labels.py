"""Labeled faults, on simulated sound."""

import json
import shutil

import pytest
from experiments import invoke_cli
from helpers import SAMPLE_RATE, compute_flagged_fraction, score_clips, simulate_clips, write_clips

import oddhum


def label_fault(model, fault, clip_count=4, name=None, **options):
    clips = simulate_clips(clip_count, seed=20, fault=fault, **options)
    return model.label(clips, fault=name or fault, sample_rate=SAMPLE_RATE)


@pytest.mark.parametrize("clip_count", [1, 4])
def test_labeled_faults_are_named_and_an_unknown_one_is_not(model, clip_count):
    labeled = label_fault(label_fault(model, "whine", clip_count), "bearing", clip_count)
    for fault in "whine", "bearing", "unbalance":
        rows = score_clips(labeled, simulate_clips(10, seed=21, fault=fault))
        expected = fault if fault in labeled.faults else None
        assert {row.verdict for row in rows} == {"anomaly"}
        assert sum(row.fault == expected for row in rows) >= 8
        assert all(
            row.fault is None or (row.fault == fault and fault in row.reason) for row in rows
        )


def test_labels_raise_recall_of_a_faint_fault_at_the_same_false_alarm_rate(model):
    model = model.calibrate(false_alarm_rate=0.05)
    labeled = label_fault(model, "whine", 10, severity=0.06)
    faulty = simulate_clips(40, seed=21, fault="whine", severity=0.06)
    assert compute_flagged_fraction(labeled, faulty) > compute_flagged_fraction(model, faulty) + 0.2
    assert compute_flagged_fraction(labeled, simulate_clips(100, seed=22)) <= 0.1


def test_labels_survive_saving_and_updating_and_can_be_removed(model, tmp_path):
    name, faulty = 'Lager "ä" <b>.0', simulate_clips(2, seed=21, fault="whine")
    label_fault(model, "whine", name=name).save(tmp_path / "model")
    loaded = oddhum.load(tmp_path / "model")
    updated = loaded.update(simulate_clips(5, seed=9), sample_rate=SAMPLE_RATE)
    assert [row.fault for row in score_clips(updated, faulty)] == [name, name]
    assert score_clips(loaded.remove_label(name), faulty) == score_clips(model, faulty)
    with pytest.raises(oddhum.InputError, match="--force"):
        loaded.update(faulty, sample_rate=SAMPLE_RATE)


def test_invalid_labels_are_refused(model, healthy_directory, healthy_clip):
    for audio, name, message in [
        (healthy_clip, " ", "printable"),
        (healthy_clip, "a\nb", "printable"),
        (healthy_clip / 1000, "seized", "quieter"),
        (sorted(healthy_directory.iterdir())[:3], "whine", "same sound"),
    ]:
        with pytest.raises(oddhum.InputError, match=message):
            model.label(audio, fault=name, sample_rate=SAMPLE_RATE)
    with pytest.raises(oddhum.InputError, match="no fault is labelled"):
        model.remove_label("whine")


def test_label_command_adds_lists_and_removes(model_path, tmp_path):
    path = shutil.copy(model_path, tmp_path)
    examples = write_clips(tmp_path / "abnormal", simulate_clips(3, seed=20, fault="whine"))
    today = write_clips(tmp_path / "today", simulate_clips(1, seed=21, fault="whine"))
    invoke_cli("label", path, examples, "--fault", "worn seal", "-o", path)
    assert invoke_cli("label", path).stdout.splitlines()[1].split() == ["worn", "seal", "3"]
    [row] = json.loads(invoke_cli("score", path, today, "--format", "json", status=1).stdout)
    assert row["fault"] == "worn seal"
    invoke_cli("label", path, "--remove", "worn seal")
    assert oddhum.load(path).faults == {}
    invoke_cli("label", path, examples, status=2)
