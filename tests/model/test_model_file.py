import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE_RATE, simulate_clips
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import oddhum
from oddhum import InputError
from oddhum.model.summary import summarize_model

FORMAT_1 = Path(__file__).with_name("format_1")
GOLDEN = json.loads((FORMAT_1 / "expected.json").read_text(encoding="utf-8"))
FORMAT_2 = Path(__file__).with_name("format_2")
GOLDEN_2 = json.loads((FORMAT_2 / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", GOLDEN)
def test_format_1_scores_match_golden_values(name):
    """Release 0.1.0 fitted these models on simulated sound. Never regenerate them."""
    expected = GOLDEN[name]
    rows = oddhum.load(FORMAT_1 / f"{name}.model").score(FORMAT_1 / expected["audio"])
    assert [row.score for row in rows] == pytest.approx(expected["scores"], rel=1e-3, abs=1e-3)
    assert [row.p_value for row in rows] == pytest.approx(expected["p_values"], rel=1e-2)
    # `change_db` now separates `anomaly` from `unfamiliar`, but the same windows are flagged.
    assert [row.verdict.is_flagged for row in rows] == [
        v != "healthy" for v in expected["verdicts"]
    ]
    for row, reason in zip(rows, expected["reasons"], strict=True):
        # A one-off sound is now measured against the nearest windows, not against all of them.
        assert row.reason.split(" (+")[0] == reason.split(" (+")[0] or "gain" in reason


@pytest.mark.parametrize("name", GOLDEN)
def test_format_1_keeps_every_window_and_its_calibration_when_saved_again(name, tmp_path):
    expected, original = GOLDEN[name], oddhum.load(FORMAT_1 / f"{name}.model")
    original.save(tmp_path / "model")
    saved = oddhum.load(tmp_path / "model")
    assert (original.format_version, saved.format_version) == (1, 2)
    summary = summarize_model(saved)
    for key in (
        "healthy_windows",
        "suspect_windows",
        "calibration_windows",
        "false_alarm_rate",
        "unfamiliar_threshold",
    ):
        assert summary[key] == pytest.approx(expected[key], abs=1e-4)
    audio = FORMAT_1 / expected["audio"]
    assert saved.score(audio) == original.score(audio)


def test_format_1_model_can_be_updated_and_labeled():
    model = oddhum.load(FORMAT_1 / "signature_8khz.model")
    options = {"seconds": 10, "sample_rate": 8000}
    [loud], faulty = (
        simulate_clips(1, seed=8, **options),
        simulate_clips(6, seed=9, fault="whine", **options),
    )
    updated = model.update(2 * loud, sample_rate=8000, force=True)
    assert len(updated.reference_set) + len(updated.suspect_set) == 31
    labeled = updated.label(faulty[:3], fault="whine", sample_rate=8000)
    assert [row.fault for row in labeled.score(faulty[3:], sample_rate=8000)] == ["whine"] * 3


def test_format_1_threshold_from_faulty_clips_stays_a_single_threshold(tmp_path):
    def set_rate(fields):
        fields["calibration"]["fields"] |= {"false_alarm_rate": 0.01234567891234, "drift": 0.0}

    model = oddhum.load(edit_structure(FORMAT_1 / "signature_8khz.model", tmp_path, set_rate))
    rows = model.score(FORMAT_1 / "simulated_8khz.flac")
    assert [row.verdict for row in rows] == GOLDEN["signature_8khz"]["verdicts"]


def edit_structure(path, directory, edit):
    """Write a copy of a model whose top-level fields are edited, with a valid checksum."""
    with safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), file.get_tensors()
    structure = json.loads(metadata["structure"])
    edit(structure["fields"])
    metadata["structure"] = json.dumps(structure)
    digest = hashlib.sha256(metadata["structure"].encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode() + array.tobytes())
    save_file(arrays, directory / "edited", metadata | {"sha256": digest.hexdigest()})
    return directory / "edited"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", "0"),
        ("provisional", 1),
        ("detector", {"record": "Popen", "fields": {}}),
        ("calibration", None),
    ],
)
def test_field_of_the_wrong_type_is_refused_by_name(model_path, tmp_path, key, value):
    path = edit_structure(model_path, tmp_path, lambda fields: fields.update({key: value}))
    with pytest.raises(InputError, match=f"model.{key}: expected"):
        oddhum.load(path)


def test_non_model_file_is_refused(model_path, tmp_path):
    path = tmp_path / "model"
    with pytest.raises(InputError, match="no model file"):
        oddhum.load(path)
    save_file({"weights": np.zeros(3)}, path)
    for content in path.read_bytes(), b"", b"hello", model_path.read_bytes()[:-1]:
        path.write_bytes(content)
        with pytest.raises(InputError, match="not an oddhum model, or was cut short"):
            oddhum.load(path)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("oddhum_format", lambda _: "3", "newer format 3"),
        ("structure", lambda text: text.replace("0.01", "0.02"), "altered"),
    ],
)
def test_newer_or_altered_model_is_refused(model_path, tmp_path, key, change, message):
    with safe_open(model_path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(model_path), tmp_path / "model", metadata | {key: change(metadata[key])})
    with pytest.raises(InputError, match=message):
        oddhum.load(tmp_path / "model")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(data=st.data())
def test_corrupted_file_raises_or_scores_identically(model, model_path, healthy_clip, data):
    content = model_path.read_bytes()
    header_size = 8 + int.from_bytes(content[:8], "little")
    start = data.draw(st.integers(0, header_size) | st.integers(0, len(content)))
    patch = data.draw(st.binary(max_size=8) | st.from_regex(rb"[0-9]{1,3}", fullmatch=True))
    end = start + data.draw(st.just(len(patch)) | st.integers(0, 64))
    path = model_path.with_name("damaged")
    path.write_bytes(content[:start] + patch + content[end:])
    try:
        loaded = oddhum.load(path)
    except InputError:
        assert path.read_bytes() != content
    else:
        expected = model.score(healthy_clip, sample_rate=SAMPLE_RATE)
        assert loaded.score(healthy_clip, sample_rate=SAMPLE_RATE) == expected


def test_model_size_is_independent_of_duration_and_holds_no_paths(model_path, tmp_path):
    assert b".wav" not in model_path.read_bytes()
    oddhum.fit(simulate_clips(40, seed=0, seconds=10), sample_rate=SAMPLE_RATE).save(
        tmp_path / "longer"
    )
    assert (tmp_path / "longer").stat().st_size < 1.3 * model_path.stat().st_size


def test_save_refuses_to_replace_a_recording(model, healthy_directory):
    with pytest.raises(InputError, match="an oddhum model"):
        model.save(healthy_directory / "000.wav")


@pytest.mark.parametrize("name", GOLDEN_2)
def test_format_2_rows_match_golden_values(name):
    """Release 0.2.0 fitted these models on simulated sound. Never regenerate them."""
    expected = GOLDEN_2[name]
    rows = oddhum.load(FORMAT_2 / f"{name}.model").score(FORMAT_1 / expected["audio"])
    for field in "score", "p_value", "change_db":
        actual = [getattr(row, field) for row in rows]
        assert actual == pytest.approx(expected[field], rel=1e-2)
    assert [[row.verdict, row.fault] for row in rows] == expected["verdicts"]
