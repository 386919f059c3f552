import shutil

import pytest
from experiments import invoke_cli, write_hum, write_labeled_machine, write_logger_table

import oddhum

pytestmark = pytest.mark.usefixtures("in_process_jobs")


@pytest.fixture
def recordings(tmp_path):
    for machine in "fan.1", "pump":
        for index in range(14):
            write_hum(tmp_path / "recordings" / machine / f"{index}.wav", [len(machine), index])
    return tmp_path / "recordings"


def test_each_directory_is_fitted_as_by_fit(recordings):
    write_hum(recordings / "sparse" / "0.wav", 0)
    faults = write_labeled_machine(recordings / "mixed") / "abnormal"
    models = recordings / "models"
    messages = invoke_cli("fleet", recordings, "--out", models, status=3).stderr
    assert "No model of sparse: " in messages
    assert "abnormal" in messages
    assert {path.name for path in models.glob("*.oddhum")} == {"fan.1.oddhum", "pump.oddhum"}
    expected = [row.score for row in oddhum.fit(recordings / "pump").score(faults)]
    actual = [row.score for row in oddhum.load(models / "pump.oddhum").score(faults)]
    assert actual == pytest.approx(expected, rel=1e-4)


def test_unchanged_recordings_preserve_update_and_calibration(recordings, tmp_path):
    models, path = tmp_path / "models", tmp_path / "models" / "pump.oddhum"
    oddhum.fleet(recordings, out=models)
    write_hum(tmp_path / "new.wav", 99)
    oddhum.load(path).update(tmp_path / "new.wav").calibrate(false_alarm_rate=0.1).save(path)
    edited = path.read_bytes()
    shutil.rmtree(models / "cache")
    copy = shutil.copytree(recordings, tmp_path / "copy", copy_function=shutil.copy)
    assert invoke_cli("fleet", copy, "--out", models).stdout.count("kept") == 2
    assert path.read_bytes() == edited


def test_changed_inputs_refit_only_their_machine_and_keep_a_backup(recordings, tmp_path):
    def find_refitted(**options):
        outcomes = oddhum.fleet(recordings, out=models, **options)
        return {name for name, outcome in outcomes.items() if outcome.is_new}

    models = tmp_path / "models"
    assert find_refitted() == {"fan.1", "pump"}
    original = (models / "pump.oddhum").read_bytes()
    write_hum(recordings / "pump" / "0.wav", 99)
    assert find_refitted() == {"pump"}
    assert (models / "pump.oddhum.previous").read_bytes() == original
    (models / "fan.1.oddhum").unlink()
    assert find_refitted() == {"fan.1"}
    assert find_refitted(false_alarm_rate=0.1) == {"fan.1", "pump"}


def test_file_of_other_kind_fails_only_its_machine(recordings, tmp_path):
    (path := tmp_path / "pump.oddhum").write_text("notes")
    outcomes = oddhum.fleet(recordings, out=tmp_path)
    assert "not an oddhum model" in str(outcomes["pump"].error)
    assert outcomes["fan.1"].is_new
    assert path.read_text() == "notes"


def test_vibration_options_reach_the_model(tmp_path):
    for index in range(12):
        write_logger_table(tmp_path / "recordings" / "motor" / f"{index}.csv", index)
    options = ["--sample-rate=16000", "--channel=acc*", "--shaft-rpm=1800", "--bearing=9,8,39"]
    invoke_cli("fleet", tmp_path / "recordings", "--out", tmp_path, *options)
    model = oddhum.load(tmp_path / "motor.oddhum")
    assert model.extractor.sample_rate == 16_000
    assert model.extractor.channel_names == ("acceleration",)
    assert (model.kinematics.shaft_rpm, model.kinematics.bearing.ball_count) == (1800, 9)
