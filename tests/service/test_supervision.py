"""Workers, restarts and the HTTP API, through running servers."""

import csv
import io
import logging
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips

import oddhum
from oddhum.service.storage.recorder import Recorder


@contextmanager
def run_server_process(site):
    command = [sys.executable, "-m", "oddhum", "serve", site.write(), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving"))
            with site.create_client(line.split(" at ")[1].split()[0]) as client:
                yield process, client
        finally:
            process.kill()


def query_database(site, sql):
    with closing(sqlite3.connect(site.database_path)) as connection:
        return connection.execute(sql).fetchall()


def test_api_rows_equal_those_of_score(site, model, wait_until):
    site.add_machine()
    recorded_at = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=5)
    clips = simulate_clips(3, seed=3)
    site.add_recordings(clips[:1], prefix=f"{recorded_at:%Y%m%dT%H%M%SZ}-")
    site.add_recordings(clips[1:], prefix="clip")
    expected = model.score(site.root / "input0")[::-1]
    with site.serve() as client:
        wait_until(lambda: len(client.get_windows()) == 3)
        windows = client.get_windows()
        assert [row["file"] for row in windows] == [row.file for row in expected]
        for key in "score", "change_db":
            values = [getattr(row, key) for row in expected]
            assert [row[key] for row in windows] == pytest.approx(values, rel=1e-4)
        assert datetime.fromisoformat(windows[-1]["time"]) == recorded_at
        assert client.get_machine()["window"] == windows[0]
        assert client.get_windows(limit=1) == windows[:1]
        assert client.get_windows(until=windows[1]["time"]) == windows[1:]
        assert client.get_windows(since=recorded_at.timestamp() + 1) == windows[:2]
        assert "limit" in client.get_windows(limit=0)["detail"]
        assert "since" in client.get_windows(since="yesterday")["detail"]
        assert client.get("/api/machines/fan/windows").status_code == 404
        hourly = csv.DictReader(io.StringIO(client.get("/api/machines/pump/hourly.csv").text))
        assert sum(int(row["window_count"]) for row in hourly) == 3
        with pytest.raises(oddhum.OddhumError, match="another server is using"):
            oddhum.serve(site.path, port=0)
        with pytest.raises(oddhum.InputError, match="cannot listen on"):
            oddhum.serve(site.path, port=client.base_url.port)


def test_failed_machine_is_reported_and_restarted_alone(site, healthy_clip, webhook, wait_until):
    site.add_machine().add_machine("fan").settings["notify"] = [webhook.url]
    (site.root / "input1").rmdir()
    site.add_recordings([healthy_clip])
    with site.serve() as client:
        wait_until(lambda: client.get_machine()["state"] == "healthy")
        assert client.get_machine("fan")["state"] == "failed"
        assert "input1" in wait_until(lambda: webhook.accepted)[0]["message"]
        assert "input1" in client.get("/inbox").text
        (site.root / "input1").mkdir()
        site.add_recordings([healthy_clip], 1)
        wait_until(lambda: client.get_machine("fan")["state"] == "healthy")
    assert len(webhook.accepted) == 1


def test_crash_inside_a_file_stores_each_window_once(site, monkeypatch, wait_until):
    add_window, errors = Recorder.add_window, [RuntimeError("injected")]

    def add_window_or_crash(recorder, scored, timestamp):
        if scored.row.start and errors:
            raise errors.pop()
        add_window(recorder, scored, timestamp)

    monkeypatch.setattr(Recorder, "add_window", add_window_or_crash)
    site.add_machine().add_recordings([np.concatenate(simulate_clips(3, seed=3))])
    with site.serve() as client:
        assert [row["start"] for row in wait_until(client.get_windows)] == [8, 4, 0]
        assert "injected" in client.get("/log").text


def test_learning_progress_then_model_reload_then_missing_data(site, model, wait_until):
    site.add_machine(has_model=False, learn=10 * CLIP_SECONDS, stale_after=1)
    clips = simulate_clips(11, seed=3)
    site.add_recordings(clips[:5])
    with site.serve() as client:
        wait_until(lambda: client.get_machine()["learning_progress"] == 0.5)
        site.add_recordings(clips[5:])
        assert len(wait_until(client.get_windows)) == 1
        assert len(oddhum.load(site.root / "0.oddhum").reference_set) <= 10
        model.save(site.root / "0.oddhum")
        charts_path = "/api/machines/pump/charts"
        wait_until(lambda: len(client.get(charts_path).json()["history"]["model_changes"]) == 2)
        assert f"{len(model.reference_set)} windows" in client.get("/machines/pump").text
        wait_until(lambda: "no_data" in client.get_machine()["problems"])
        assert client.get_machine()["state"] == "no_data"


def test_stream_is_scored_and_credentials_are_never_stored(
    site, start_http_server, faulty_clips, webhook, caplog, wait_until
):
    content = io.BytesIO()
    soundfile.write(content, np.concatenate(faulty_clips), SAMPLE_RATE, format="WAV")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if "missing" in self.path else 200)
            self.end_headers()
            self.wfile.write(content.getvalue())

    caplog.set_level(logging.DEBUG)
    url = f"http://user:stream-secret@127.0.0.1:{start_http_server(Handler).server_port}"
    site.add_machine(url=f"{url}/stream-secret?key=stream-secret")
    site.add_machine("fan", url=f"{url}/missing/stream-secret")
    site.settings["notify"], webhook.status = [webhook.url], 500
    with site.serve() as client:
        alarm_id = wait_until(lambda: client.get_machine()["alarm_id"])
        wait_until(lambda: client.get_machine("fan")["state"] in ("no_data", "failed"))
        wait_until(lambda: "are failing" in client.get("/").text)
        paths = ["/", "/inbox", "/log", "/machines/pump", "/machines/fan", "/metrics"]
        paths += ["/api/machines", "/api/machines/pump/windows.csv", f"/alarms/{alarm_id}"]
        pages = "".join(client.get(path).raise_for_status().text for path in paths)
    assert "-secret" not in pages + caplog.text + str(webhook.rejected)
    files = [path for path in site.database_path.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if b"-secret" in path.read_bytes()]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_write_failures_and_sigkill_lose_and_repeat_nothing(
    site, faulty_clips, webhook, wait_until
):
    def limit_file_size(size):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    site.add_machine().settings["notify"] = [webhook.url]
    with run_server_process(site) as (process, client):
        wait_until(lambda: query_database(site, "SELECT * FROM model_changes"))
        limit_file_size(1)
        site.add_recordings(faulty_clips)
        wait_until(lambda: webhook.accepted)
        assert "The history cannot be written" in client.get("/").text
        assert client.get_windows() == []

        limit_file_size(resource.RLIM_INFINITY)
        wait_until(lambda: len(client.get_windows()) == len(faulty_clips))
        wait_until(lambda: not query_database(site, "SELECT * FROM pending_notifications"))
        alarm_id = client.get_machine()["alarm_id"]
        client.post(f"/alarms/{alarm_id}/acknowledge")
        site.add_recordings(faulty_clips * 3)
        wait_until(lambda: len(client.get_windows()) > len(faulty_clips))

    assert query_database(site, "PRAGMA integrity_check") == [("ok",)]
    site.add_recordings(faulty_clips[:1], prefix="last")
    with site.serve() as client:
        wait_until(lambda: "last" in client.get_machine()["window"]["file"])
        files = sorted(row["file"] for row in client.get_windows())
        assert files == sorted(map(str, (site.root / "input0").iterdir()))
        assert 'oddhum_alarm{kind="anomaly",name="pump"} 1' in client.get("/metrics").text
    alarms = query_database(site, "SELECT id, review, ended_at FROM alarms WHERE kind != 'trend'")
    assert alarms == [(alarm_id, "acknowledge", None)]
    assert len(webhook.accepted) == 1


def test_sigterm_exits_with_status_zero(site):
    with run_server_process(site.add_machine()) as (process, client):
        assert client.get_machine()["state"] == "starting"
        process.terminate()
        assert process.wait(60) == 0
        assert process.stderr.read() == ""
