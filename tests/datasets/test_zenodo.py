"""`download`, against a loopback server that imitates Zenodo."""

import hashlib
import io
import json
import logging
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from experiments import invoke_cli
from urllib3.util import retry

import oddhum
from oddhum.datasets.discovery import find_machines
from oddhum.datasets.zenodo import RECORD_IDS

MIMII = {
    f"{snr}_dB_{machine}.zip": [f"{machine}/id_00/{kind}/0.wav" for kind in ("normal", "abnormal")]
    for snr in (6, -6)
    for machine in ("fan", "pump")
}
VALVE_CLIP = "valve/train/section_00_source_train_normal_0.wav"
DCASE = {"dev_valve.zip": [VALVE_CLIP]}


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.requests.append((self.path, self.headers))
        if server.failures.get(path):
            if status := server.failures[path].pop():  # None closes the connection
                self.send_response(status)
                self.send_header("Retry-After", "7")
                self.end_headers()
            return
        if path not in server.bodies:
            self.send_error(404)
            return
        byte_range = self.headers.get("Range", "") if server.supports_ranges else ""
        offset = int(byte_range.strip("bytes=-") or 0)
        body = server.bodies[path][offset:]
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if path.endswith(".zip"):
            server.offsets.append(offset)
            body = body[: server.max_response_bytes]
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MockZenodo(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies, self.failures, self.requests, self.offsets = {}, {}, [], []
        self.max_response_bytes, self.supports_ranges = None, True

    def publish_record(self, name, archives, **overrides):
        files = []
        for index, (key, members) in enumerate(archives.items()):
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                for member in members:
                    archive.writestr(member, member)
            self.bodies[f"/{index}.zip"] = content = buffer.getvalue()
            checksum = f"md5:{hashlib.md5(content).hexdigest()}"
            links = {"self": f"{self.url}/{index}.zip"}
            files.append({"key": key, "size": len(content), "checksum": checksum, "links": links})
        metadata = {"title": "A data set", "license": {"id": "cc-by-sa-4.0"}}
        record = {"metadata": metadata, "files": [file | overrides for file in files]}
        self.bodies[get_record_path(name)] = json.dumps(record).encode()

    def run_download(self, name, output_directory, *options, status=0):
        options = ["--out", output_directory, "--server", self.url, *options]
        return invoke_cli("download", name, *options, status=status)


def get_record_path(name):
    return f"/api/records/{RECORD_IDS[name]}"


def list_files(directory):
    return [path.relative_to(directory).as_posix() for path in directory.rglob("*.*")]


@pytest.fixture
def zenodo(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("oddhum.datasets.http.CHUNK_BYTES", 64)
    with MockZenodo() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def sleep_seconds(monkeypatch):
    """Record urllib3's delays between retries, without waiting."""
    delays = []
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=delays.append, time=retry.time.time))
    return delays


def test_mimii_is_extracted_for_evaluate_and_not_downloaded_twice(zenodo, tmp_path, caplog):
    caplog.set_level(logging.INFO, "oddhum")
    zenodo.publish_record("mimii", MIMII)
    directories = oddhum.download("mimii", out=str(tmp_path), only="6_dB_fan", server=zenodo.url)
    assert "Licence: cc-by-sa-4.0" in caplog.text
    assert directories == list((tmp_path / "mimii").iterdir()) == [tmp_path / "mimii/6_dB_fan"]
    assert len(zenodo.run_download("mimii", tmp_path, "--only", "fan").stdout.splitlines()) == 2
    machines = find_machines(tmp_path)
    assert [(m.machine_type, m.snr_db) for m in machines] == [("fan", -6), ("fan", 6)]
    assert zenodo.offsets == [0, 0]


def test_noise_level_selects_all_its_machines(zenodo, tmp_path):
    zenodo.publish_record("mimii", MIMII)
    zenodo.run_download("mimii", tmp_path, "--only", "-6_dB")
    machines = find_machines(tmp_path)
    assert [(m.machine_type, m.snr_db) for m in machines] == [("fan", -6), ("pump", -6)]


@pytest.mark.parametrize("key", ["dev_valve.zip", "dev_data_valve.zip", "dev_valve_r2.zip"])
def test_dcase_is_extracted_without_a_duplicate_directory(zenodo, tmp_path, key):
    zenodo.publish_record("dcase2023", {key: [VALVE_CLIP], "dev_valveEmu.zip": ["a.wav"]})
    zenodo.run_download("dcase2023", tmp_path, "--only", "valve")
    assert list_files(tmp_path) == [f"dcase2023/{VALVE_CLIP}"]


@pytest.mark.parametrize("path", [get_record_path("dcase2023"), "/0.zip"])
@pytest.mark.parametrize(("failure", "delays"), [(429, [7]), (503, [7]), (None, [])])
def test_failed_request_is_retried(zenodo, tmp_path, sleep_seconds, path, failure, delays):
    zenodo.publish_record("dcase2023", DCASE)
    zenodo.failures[path] = [failure]
    zenodo.run_download("dcase2023", tmp_path)
    assert sleep_seconds == delays
    assert list_files(tmp_path) == [f"dcase2023/{VALVE_CLIP}"]
    user_agents = [headers["User-Agent"] for _, headers in zenodo.requests]
    assert user_agents == [f"oddhum/{oddhum.__version__}"] * 3


def test_persistent_rate_limit_fails_after_bounded_retries(zenodo, tmp_path):
    zenodo.failures[get_record_path("mimii")] = [429] * 100
    assert "429" in zenodo.run_download("mimii", tmp_path, status=2).stderr
    assert len(zenodo.requests) == 9


def test_download_resumes_after_any_number_of_dropped_connections(zenodo, tmp_path):
    zenodo.publish_record("dcase2023", {"dev_valve.zip": [f"{n}.wav" for n in range(10)]})
    zenodo.max_response_bytes = 64
    zenodo.run_download("dcase2023", tmp_path)
    assert zenodo.offsets == list(range(0, len(zenodo.bodies["/0.zip"]), 64))
    assert len(zenodo.offsets) > 9
    assert len(list_files(tmp_path)) == 10


@pytest.mark.parametrize(("supports_ranges", "offset"), [(True, 128), (False, 0)])
def test_download_without_progress_fails_and_next_run_resumes(
    zenodo, tmp_path, supports_ranges, offset
):
    zenodo.publish_record("dcase2023", DCASE)
    zenodo.max_response_bytes, zenodo.supports_ranges = 128, False
    assert "run the command again" in zenodo.run_download("dcase2023", tmp_path, status=2).stderr
    zenodo.max_response_bytes, zenodo.supports_ranges = None, supports_ranges
    zenodo.run_download("dcase2023", tmp_path)
    assert zenodo.offsets[-1] == offset
    assert list_files(tmp_path) == [f"dcase2023/{VALVE_CLIP}"]


def test_proxy_from_environment_is_used(zenodo, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", zenodo.url)
    zenodo.publish_record("dcase2023", DCASE)
    zenodo.run_download("dcase2023", tmp_path)
    assert zenodo.requests[-1][0] == f"{zenodo.url}/0.zip"  # a proxy receives the absolute URL


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"checksum": "md5:" + "0" * 32}, "does not match"), ({"size": 10**18}, "GB free")],
)
def test_rejected_archive_leaves_no_files(zenodo, tmp_path, overrides, message):
    zenodo.publish_record("dcase2023", DCASE, **overrides)
    assert message in zenodo.run_download("dcase2023", tmp_path, status=2).stderr
    assert not list((tmp_path / "dcase2023").iterdir())


def test_server_paths_cannot_escape_the_output_directory(zenodo, tmp_path):
    archives = {"../../up.zip": ["a.wav"], "dev_fan.zip": ["../../../b.wav"]}
    zenodo.publish_record("dcase2023", archives)
    zenodo.run_download("dcase2023", tmp_path / "out")
    assert list_files(tmp_path) == ["out/dcase2023/fan/b.wav"]


@pytest.mark.parametrize("body", [None, b"<html>busy</html>", b"[]", b'{"files": [{}]}'])
def test_invalid_record_error_names_the_record_page(zenodo, tmp_path, body):
    if body:
        zenodo.bodies[get_record_path("mimii")] = body
    message = zenodo.run_download("mimii", tmp_path, status=2).stderr
    assert f"manually from {zenodo.url}/records/3384388" in message


def test_unknown_name_error_lists_the_choices(zenodo, tmp_path):
    zenodo.publish_record("mimii", MIMII)
    assert "dcase2026" in zenodo.run_download("dcase1999", tmp_path, status=2).stderr
    assert "-6_dB_pump" in zenodo.run_download("mimii", tmp_path, "--only=kettle", status=2).stderr
