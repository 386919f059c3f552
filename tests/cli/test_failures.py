"""Failing standard streams, interrupts, and output paths that must not be replaced."""

import os
import stat
import subprocess
import sys

import pytest
from experiments import invoke_cli
from helpers import simulate_clips, write_clips

import oddhum

ODDHUM = [sys.executable, "-m", "oddhum"]
INTERRUPT_AT_IMPORT = """
import signal, sys
from oddhum.__main__ import main
module = sys.argv.pop(1)
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == module and signal.raise_signal(2)
)
main()
"""


@pytest.fixture
def score_arguments(model_path, healthy_clip, tmp_path):
    return ["score", model_path, write_clips(tmp_path, [healthy_clip]), "--format", "csv"]


def run_redirected(redirection, *arguments):
    if "/dev/full" in redirection and sys.platform != "linux":
        pytest.skip("/dev/full exists only on Linux")
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *ODDHUM, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("is_help", [False, True])
def test_broken_pipe_exits_141_silently(score_arguments, is_help):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as pipe:
        command = [*ODDHUM, *(["--help"] if is_help else score_arguments)]
        process = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_unwritable_standard_output_exits_2(score_arguments, redirection):
    for arguments in score_arguments, ["--help"]:
        process = run_redirected(redirection, *arguments)
        [message] = process.stderr.splitlines()
        assert process.returncode == 2
        assert "standard output" in message


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- >&- 2>&-"])
def test_unwritable_standard_error_does_not_change_status(model_path, tmp_path, redirection):
    calibrate = ["calibrate", model_path, "--false-alarm-rate=0.1", "-o", tmp_path / "model"]
    for arguments, status in (calibrate, 0), (["--what"], 2):
        process = run_redirected(redirection, *arguments)
        assert (process.returncode, process.stdout) == (status, "")
    assert oddhum.load(tmp_path / "model").calibration.false_alarm_rate == 0.1


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_interrupt_during_import_exits_130_silently(score_arguments, module):
    command = [sys.executable, "-c", INTERRUPT_AT_IMPORT, module, *score_arguments]
    process = subprocess.run(command, capture_output=True)
    assert (process.returncode, process.stderr) == (130, b"")


@pytest.mark.parametrize("command", ["fit", "update", "calibrate", "explain"])
def test_output_replaces_only_a_writable_file_of_same_kind(
    command, model_path, healthy_directory, tmp_path
):
    clips = write_clips(tmp_path / "clips", simulate_clips(9, seed=8))
    arguments = {
        "fit": [clips],
        "calibrate": [model_path, "--false-alarm-rate=0.1"],
    }.get(command, [model_path, clips])
    contents = {
        "recording": (healthy_directory / "000.wav").read_bytes(),
        "labels.csv": b"file,label\n",
        "read-only.oddhum": model_path.read_bytes(),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "read-only.oddhum").chmod(0o444)
    os.mkfifo(tmp_path / "fifo")
    for name in *contents, "fifo", "clips":
        assert name in invoke_cli(command, *arguments, "-o", tmp_path / name, status=2).stderr
    assert {name: (tmp_path / name).read_bytes() for name in contents} == contents
    assert (tmp_path / "fifo").is_fifo()
    assert not list(tmp_path.glob("*.previous"))


def test_save_expands_tilde_and_keeps_permissions(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    model.save("~/x")
    (tmp_path / "x").chmod(0o600)
    oddhum.load("~/x").save("~/x")
    assert [path.name for path in tmp_path.iterdir()] == ["x"]
    assert stat.S_IMODE((tmp_path / "x").stat().st_mode) == 0o600


@pytest.mark.parametrize("command", ["fit", "update"])
@pytest.mark.parametrize(
    ("setup", "status"),
    [
        ("os.fsync = lambda _: signal.raise_signal(signal.SIGKILL)", -9),
        ("os.fsync = lambda _: signal.raise_signal(signal.SIGINT)", 130),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))", 2),
    ],
    ids=["sigkill", "sigint", "full disk"],
)
def test_interrupted_save_preserves_existing_model(model_path, tmp_path, command, setup, status):
    script = f"import os, resource, signal, oddhum.cli.main as m; {setup}; m.main()"
    path, clips = tmp_path / "fan.oddhum", write_clips(tmp_path, simulate_clips(9, seed=8))
    path.write_bytes(original := model_path.read_bytes())
    arguments = [command, *([path] if command == "update" else []), clips, "-o", path]
    process = subprocess.run([sys.executable, "-B", "-c", script, *arguments], capture_output=True)
    assert process.returncode == status
    assert b"Traceback" not in process.stderr
    assert path.read_bytes() == original
    if status == 2:
        assert b"fan.oddhum" in process.stderr
    if status != -9:
        assert not list(tmp_path.glob("*.part"))
