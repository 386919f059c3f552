"""The output and exit status of the commands."""

import csv
import inspect
import io
import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from experiments import invoke_cli
from helpers import SAMPLE_RATE, run_cli, simulate_clips, write_clips
from prerequisites import get_dataset_path
from typer.main import get_command

import oddhum
from oddhum.cli.main import app
from oddhum.cli.rows import print_rows

COLUMNS = ["file", "start", "end", "score", "p_value", "verdict", "reason", "change_db", "fault"]
COMMANDS = get_command(app).commands


def add_gross_fault(samples):
    """Add the harmonics of a loud tone, so that the verdict is `anomaly` by a wide margin."""
    phase = 2 * np.pi * 1100 * np.arange(len(samples)) / SAMPLE_RATE
    return samples + 0.05 * sum(np.sin(order * phase) for order in range(1, 6))


def find_imported_modules(*arguments):
    process = run_cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    return set(re.findall(r"\| +(\w+)$", process.stderr, re.M))


@pytest.mark.parametrize("method", ["signature", "nncp", "nmf", "baseline"])
def test_fit_and_score_real_gearbox(tmp_path, method):
    gearbox, path = get_dataset_path("dcase2021/gearbox"), tmp_path / "gearbox.oddhum"
    assert invoke_cli("fit", gearbox / "train", "-o", path, "--method", method).stdout == ""
    scores = np.array([row.score for row in oddhum.load(path).score(gearbox / "source_test")])
    assert np.mean(scores[:40, None] > scores[40:]) > 0.6  # the AUC, since faults sort first


def test_every_format_matches_python_rows(model, model_path, healthy_clip, tmp_path):
    fault = add_gross_fault(healthy_clip)
    rows = model.score(write_clips(tmp_path, [healthy_clip, fault, healthy_clip * 0]))
    table, csv_text, json_text = (
        invoke_cli("score", model_path, tmp_path, "--format", name, status=1).stdout
        for name in ("table", "csv", "json")
    )
    assert json.loads(json_text) == [vars(row) for row in rows]
    header, *lines = csv.reader(io.StringIO(csv_text))
    assert header == COLUMNS
    assert table.splitlines()[0].split() == [*COLUMNS[:6], "change_db", "reason"]
    assert lines == [["" if v is None else str(v) for v in vars(row).values()] for row in rows]
    assert table.splitlines()[2].split(maxsplit=7)[-2:] == [
        f"{rows[1].change_db:.1f}",
        rows[1].reason,
    ]
    assert "1 of 2 windows flagged; 0.02 expected by chance" in table


def test_fault_name_is_printed_as_text(capsys):
    row = oddhum.Row("a.wav", 0, 1, 9, 0, oddhum.Verdict.ANOMALY, "=1+1: louder", 12.34, "=1+1")
    print_rows([row], "csv", 0.01)
    assert capsys.readouterr().out.endswith(",anomaly,'=1+1: louder,12.34,'=1+1\n")
    print_rows([row], "table", 0.01)
    assert capsys.readouterr().out.splitlines()[1].split()[-3:] == ["12.3", "=1+1:", "louder"]


def test_score_exit_status(model_path, healthy_clip, tmp_path):
    fault = add_gross_fault(healthy_clip)
    cases = {
        "healthy": ([healthy_clip], 0),
        "silent": ([healthy_clip * 0], 3),
        "short with fault": ([healthy_clip, fault], 1),
        "one window below long": ([fault] + [healthy_clip] * 13 + [healthy_clip[:1600]], 1),
        "long with isolated fault": ([healthy_clip] * 10 + [fault] + [healthy_clip] * 10, 3),
        "long with persistent fault": ([healthy_clip] * 10 + [fault] * 10, 1),
        "long then silent": ([healthy_clip] * 10 + [healthy_clip * 0] * 10, 3),
    }
    for name, (windows, status) in cases.items():
        soundfile.write(path := tmp_path / f"{name}.wav", np.concatenate(windows), SAMPLE_RATE)
        invoke_cli("score", model_path, path, status=status)
    for arguments in [model_path, tmp_path / "typo"], [path, path], [model_path], ["--what"]:
        result = invoke_cli("score", *arguments, status=2)
        assert result.stdout == ""
        assert result.stderr
        assert "Traceback" not in result.stderr


def test_unexpected_exception_exits_2_with_traceback(model_path, monkeypatch):
    monkeypatch.setattr("oddhum.cli.commands.info.load", None)
    assert "Traceback" in invoke_cli("info", model_path, status=2).stderr


def test_info_reflects_calibrate_and_update(model_path, tmp_path):
    def read_info():
        return json.loads(invoke_cli("info", path, "--format", "json").stdout)

    path = tmp_path / "fan.oddhum"
    invoke_cli("calibrate", model_path, "--false-alarm-rate", 0.1, "-o", path)
    calibrated = read_info()
    assert calibrated["false_alarm_rate"] == 0.1
    invoke_cli("update", path, write_clips(tmp_path / "new", simulate_clips(3, seed=8)), "-o", path)
    assert read_info()["healthy_windows"] == calibrated["healthy_windows"] + 3
    faults = write_clips(tmp_path / "faults", simulate_clips(3, seed=8, fault="whine"))
    invoke_cli("calibrate", path, "--faulty", faults, "-o", path)
    assert read_info()["unfamiliar_threshold"] != calibrated["unfamiliar_threshold"]


def test_file_names_are_escaped(model_path, healthy_clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.wav", '[bold]a,"b"\x1b[31m\nc.wav']
    for name in names:
        soundfile.write(name, healthy_clip, SAMPLE_RATE)
    output = invoke_cli("score", model_path, ".", "--format", "csv").stdout
    assert [row["file"] for row in csv.DictReader(io.StringIO(output))] == ["./=1+1.wav", names[1]]
    assert r'[bold]a,"b"\x1b[31m\nc.wav' in invoke_cli("score", model_path, ".").stdout


def test_csv_on_a_terminal_has_no_control_characters(model_path, healthy_clip, tmp_path):
    soundfile.write(tmp_path / "a\x1b[31m.wav", healthy_clip, SAMPLE_RATE)
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "oddhum", "score", model_path, ".", "--format", "csv"]
    with os.fdopen(controller, "rb") as reader, os.fdopen(terminal, "wb") as writer:
        subprocess.run(command, stdout=writer, cwd=tmp_path, check=True)
        _header, line = reader.readline(), reader.readline()
    assert line.startswith(rb"a\x1b[31m.wav,")


def test_help_and_scoring_import_no_heavy_libraries(healthy_directory, tmp_path):
    help_modules = find_imported_modules("--help")
    assert "typer" in help_modules
    assert "numpy" not in help_modules
    clips = sorted(healthy_directory.iterdir())[:10]
    oddhum.fit(clips, method="nncp", rank=2).save(tmp_path / "model")
    score_modules = find_imported_modules("score", tmp_path / "model", clips[0])
    assert "numpy" in score_modules
    assert not score_modules & {"jax", "scipy", "sklearn", "matplotlib"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    assert f"oddhum {name}" in invoke_cli(name, "--help").stdout.split("Example", 1)[1]


def get_option_names(command_name):
    options = [*parameter.opts for parameter in COMMANDS[command_name].params]
    return {option[2:].replace("-", "_") for option in options if option.startswith("--")}


@pytest.mark.parametrize("name", ["decompose", "download", "evaluate", "fleet", "metrics"])
def test_python_function_has_the_option_names_of_its_command(name):
    _, *parameters = inspect.signature(getattr(oddhum, name)).parameters
    assert set(parameters) - {"progress"} == get_option_names(name) - {"format"}


def test_fleet_has_the_options_of_fit():
    assert get_option_names("fit") - get_option_names("fleet") == {"output"}


def test_version_and_completion():
    assert invoke_cli("--version").stdout == f"oddhum {oddhum.__version__}\n"
    request = {"_ODDHUM_COMPLETE": "complete_bash", "COMP_WORDS": "oddhum sc", "COMP_CWORD": "1"}
    assert run_cli(env=os.environ | request).stdout.split() == ["score"]
