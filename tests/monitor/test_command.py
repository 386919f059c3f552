"""`oddhum watch` as a process: signals, standard output, imports and a full disk."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from helpers import SAMPLE_RATE

HEAVY_MODULES = {"jax", "sklearn", "scipy", "av", "paho", "sounddevice", "prometheus_client"}


@pytest.fixture
def limit_file_size():
    """Set the size limit of a process's files in bytes, or remove it with None."""
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux")
    default, maximum = resource.getrlimit(resource.RLIMIT_FSIZE)
    return lambda process, size: resource.prlimit(
        process.pid, resource.RLIMIT_FSIZE, (size or default, maximum)
    )


@pytest.mark.parametrize("method", ["signature", "nmf"])
def test_watch_imports_no_heavy_module(start_stdin_watch, model_copy_path, healthy, method):
    if method != "signature":
        shutil.copy(Path(__file__).parents[1] / "model" / "format_1" / "nmf.model", model_copy_path)
    watch = start_stdin_watch(python=["-X", "importtime"]).feed(healthy).finish()
    imported = {line.rpartition("|")[2].strip() for line in watch.stderr.splitlines()}
    assert watch.events.select("window")[0]["score"] is not None
    assert "numpy" in imported
    assert not imported & HEAVY_MODULES


def test_sigterm_stops_idle_watch(start_stdin_watch, healthy):
    options = "--learn", "1h", "--max-stop", "2h"
    watch = start_stdin_watch(*options, env={"TZ": "Asia/Tokyo"})
    watch.feed(healthy, healthy[:SAMPLE_RATE]).wait_for("window")
    assert watch.terminate().events.types == ["watching", "window", "stop"]
    assert "Delete it to learn again" in watch.stderr
    for event in watch.events:
        assert event["schema"] == 1
        assert abs(datetime.fromisoformat(event["time"]) - datetime.now(UTC)) < timedelta(hours=1)


def test_closed_output_pipe_exits_141_silently(start_stdin_watch):
    reader, writer = os.pipe()
    os.close(reader)
    watch = start_stdin_watch(stdout=writer)
    os.close(writer)
    watch.process.wait(90)
    assert watch.finish(141).stderr == ""


def test_terminal_status_line_escapes_name(start_stdin_watch, model, faulty):
    screen, terminal = pytest.importorskip("pty").openpty()
    watch = start_stdin_watch("--name", "[bold]pump\x1b[2J", stdout=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    watch.feed(*[faulty] * model.alarm_rule.needed).process.stdin.close()
    output = subprocess.run(["cat"], stdin=screen, capture_output=True, timeout=90).stdout.decode()
    os.close(screen)
    watch.finish()
    assert r"[bold]pump\x1b[2J: ALARM anomaly | " in output
    assert re.search(r"\d\d:\d\d:\d\dZ anomaly, score \d", output)
    assert "ALARM anomaly: " in output
    assert "\x1b[2J" not in output
    assert '"event"' not in output


@pytest.mark.parametrize(
    ("module", "extra", "options"),
    [
        ("sounddevice", "microphone", ["--microphone"]),
        ("paho.mqtt.client", "mqtt", ["--folder", ".", "--mqtt", "unparsed://"]),
    ],
)
def test_missing_extra_error(model_copy_path, tmp_path, module, extra, options):
    script = f"import sys; sys.modules[{module!r}] = None; import oddhum.cli.main as m; m.main()"
    command = [sys.executable, "-c", script, "watch", model_copy_path, *options]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=90)
    assert result.returncode == 2
    assert f"pip install '.[{extra}]'" in result.stderr


def test_clip_storage_recovers_from_full_disk(
    start_stdin_watch, limit_file_size, model, healthy, faulty, tmp_path
):
    watch = start_stdin_watch("--record", tmp_path / "recorded")
    watch.wait_for("watching")
    limit_file_size(watch.process, 1000)
    assert watch.feed(*[faulty] * model.alarm_rule.needed).wait_for("alarm")["audio"] is None
    assert [path for path in tmp_path.rglob("*") if path.suffix in (".wav", ".part")] == []

    limit_file_size(watch.process, None)
    events = watch.feed(healthy).finish().events
    for event_type in "problem", "recovered":
        parts = sorted(event["part"] for event in events.select(event_type))
        assert parts == ["alarm_audio", "record"]


def test_json_lines_stay_valid_on_full_disk(
    start_stdin_watch, limit_file_size, healthy, tmp_path, wait_until
):
    path = tmp_path / "events.jsonl"
    with path.open("wb") as file:
        watch = start_stdin_watch(stdout=file)
    limit_file_size(watch.process, wait_until(lambda: path.stat().st_size) + 50)
    # More than the queue and the pipe hold, so writes have failed by the time this returns.
    watch.feed(*[healthy] * 25)
    limit_file_size(watch.process, None)

    assert watch.feed(healthy).finish().stderr.count("cannot write events") == 1
    event_types = [json.loads(line)["event"] for line in path.read_text().splitlines()]
    assert event_types[:2] == ["watching", "window"]
    assert "recovered" in event_types
