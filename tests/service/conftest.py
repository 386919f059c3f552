"""A site file, servers that run it, and a webhook receiver, all on loopback."""

import json
import queue
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import httpx
import numpy as np
import pytest
import soundfile
from helpers import SAMPLE_RATE, simulate_clips

import oddhum
from oddhum.monitor.sources import directory, tracked_file

TIMEOUT_SECONDS = 40


@pytest.fixture(scope="session")
def wait_until():
    def wait_until(get_result):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (result := get_result()):
            assert time.monotonic() < deadline, "timeout"
            time.sleep(0.05)
        return result

    return wait_until


@pytest.fixture(autouse=True)
def shorten_settle_time(monkeypatch):
    monkeypatch.setattr(tracked_file, "SETTLE_SECONDS", 0.05)
    monkeypatch.setattr(directory, "MIN_SCAN_INTERVAL_SECONDS", 0.1)


@pytest.fixture(scope="session")
def faulty_clips(model):
    """Distinct windows with a loud tone, two more than an alarm needs."""
    clips = simulate_clips(model.alarm_rule.needed + 2, seed=5)
    tone = np.sin(2 * np.pi * 3001.3 * np.arange(len(clips[0])) / SAMPLE_RATE)
    return [clip + clip.std() * tone for clip in clips]


class ServerClient(httpx.Client):
    def get_machine(self, name="pump"):
        return next(item for item in self.get("/api/machines").json() if item["name"] == name)

    def get_windows(self, name="pump", **parameters):
        return self.get(f"/api/machines/{name}/windows", params=parameters).json()


class SiteFile:
    """A site whose machines each have a directory and a copy of the shared model."""

    def __init__(self, root, model_path):
        self.root, self.path, self._model_path = root, root / "site.toml", model_path
        self.settings, self.machines, self._file_indices = {}, [], count()
        self.database_path = root / "site.toml.state" / "history.sqlite"

    def add_machine(self, name="pump", *, has_model=True, **keys):
        index = len(self.machines)
        source = {} if "url" in keys else {"directory": f"input{index}"}
        self.machines.append({"name": name, "model": f"{index}.oddhum", **source, **keys})
        (self.root / f"input{index}").mkdir(parents=True)
        if has_model:
            shutil.copy(self._model_path, self.root / f"{index}.oddhum")
        return self

    def add_recordings(self, clips, machine_index=0, prefix="clip"):
        """Each file appears complete, as from a recorder that renames it."""
        for clip in clips:
            soundfile.write(self.root / "partial.wav", clip, SAMPLE_RATE)
            name = f"{prefix}{next(self._file_indices):03}.wav"
            (self.root / "partial.wav").rename(self.root / f"input{machine_index}" / name)

    def write(self):
        tables = [
            "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for table in [self.settings, *self.machines]
        ]
        self.path.write_text("[[machine]]\n".join(tables))
        return self.path

    def create_client(self, url):
        return ServerClient(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False)

    @contextmanager
    def serve(self, *, demo=False):
        stop_event, urls = threading.Event(), queue.SimpleQueue()
        options = {"demo": demo, "port": 0, "stop_event": stop_event, "on_ready": urls.put}
        arguments = [] if demo else [self.write()]
        thread = threading.Thread(target=oddhum.serve, args=arguments, kwargs=options)
        thread.start()
        try:
            with self.create_client(urls.get(timeout=TIMEOUT_SECONDS)) as client:
                yield client
        finally:
            stop_event.set()
            thread.join()


@pytest.fixture
def create_site(tmp_path, model_path):
    return lambda name: SiteFile(tmp_path / name, model_path)


@pytest.fixture
def site(tmp_path, model_path):
    return SiteFile(tmp_path, model_path)


@pytest.fixture
def start_http_server():
    """Starts a server for a request handler class, and returns it."""
    with ExitStack() as stack:

        def start_http_server(handler_class):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler_class))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start_http_server


@pytest.fixture
def webhook(start_http_server):
    """Responds with `status`, and keeps the messages in `accepted` or `rejected`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.status
            (server.accepted if status == 200 else server.rejected).append(message)
            self.send_response(status)
            self.end_headers()

    server = start_http_server(Handler)
    server.status, server.accepted, server.rejected = 200, [], []
    server.url = f"json://user:webhook-secret@127.0.0.1:{server.server_port}/webhook-secret"
    return server
