"""FFmpeg's clients against HTTP, HTTPS and RTSP servers that the tests run on loopback."""

import base64
import io
import logging
import ssl
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import prerequisites
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE

import oddhum
from oddhum.monitor.config import UrlConfig
from oddhum.monitor.sources import capture_queue
from oddhum.monitor.sources import url as url_module

AUTHORIZATION = f"Basic {base64.b64encode(b'camera:secret/1').decode()}"
CREDENTIALS = "camera:secret%2F1"
SESSION_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\nm=audio 0 RTP/AVP 96\r\n"
    f"a=rtpmap:96 L16/{SAMPLE_RATE}/1\r\na=control:track\r\n"
)


class HttpHandler(BaseHTTPRequestHandler):
    """Answers a login with the server's next (status, headers, body), then with 503."""

    def do_GET(self):
        status, headers, body = 401, {"WWW-Authenticate": 'Basic realm="test"'}, b""
        if self.headers["Authorization"] == AUTHORIZATION:
            status, headers, body = next(self.server.responses, (503, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class RtspHandler(HttpHandler):
    """Plays the server's next array as RTP over the control connection (RFC 2326, 10.12)."""

    def handle(self):
        while request_line := self.rfile.readline().decode():
            lines = iter(lambda: self.rfile.readline().decode().strip(), "")
            headers = dict(line.split(": ", 1) for line in lines)
            method, status, body = request_line.split()[0], "200 OK", ""
            reply = f"CSeq: {headers['CSeq']}\r\nSession: 1\r\n"
            if headers.get("Authorization") != AUTHORIZATION:
                status = "401 Unauthorized"
                reply += 'WWW-Authenticate: Basic realm="test"\r\n'
            elif method == "DESCRIBE":
                body = SESSION_DESCRIPTION
            elif method == "SETUP":
                reply += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
            reply = f"RTSP/1.0 {status}\r\n{reply}Content-Length: {len(body)}\r\n\r\n{body}"
            self.wfile.write(reply.encode())
            if method == "PLAY":
                self.send_packets(next(self.server.responses, np.empty(0)))
                return

    def send_packets(self, samples):
        for index, part in enumerate(samples.reshape(-1, 500)):
            packet = struct.pack(">BBHII", 0x80, 96, index, 500 * index, 1)
            packet += part.astype(">i2").tobytes()
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)


@pytest.fixture
def start_server(monkeypatch):
    """Start a server, and return its HOST:PORT."""
    monkeypatch.setattr(capture_queue, "_MIN_RETRY_SECONDS", 0.05)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:

        def start_server(handler, responses, tls_context=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            if tls_context:
                server.socket = tls_context.wrap_socket(server.socket, server_side=True)
            server.responses = iter(responses)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_port}"

        yield start_server


@pytest.fixture
def watch_url(open_session, run_until, event_bus, caplog, capfd):
    """Monitor a URL up to an event, and verify that no output holds its password."""

    def watch_url(url, event_type, count=1):
        caplog.set_level(logging.DEBUG)
        session = open_session(UrlConfig(url))
        steps = session.iterate_steps()
        event = run_until(steps, event_type, count)
        steps.close()
        outputs = event_bus.published_events, caplog.text, capfd.readouterr(), session.config
        assert "secret" not in repr(outputs)
        return event

    return watch_url


def create_response(samples, container="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, format=container)
    return 200, {}, buffer.getvalue()


@pytest.mark.parametrize("container", ["WAV", "FLAC", "RTP"])
def test_stream_reconnects_and_gives_same_scores_as_score(
    start_server, watch_url, event_bus, model, healthy_windows, container
):
    parts = [np.hstack(healthy_windows[:2]), np.hstack(healthy_windows[2:4])]
    if container == "RTP":
        origin = f"rtsp://{start_server(RtspHandler, parts)}"
    else:
        responses = [create_response(np.stack([p, p[::-1]], axis=1), container) for p in parts]
        origin = f"http://{start_server(HttpHandler, responses)}"
    watch_url(origin.replace("//", f"//{CREDENTIALS}@") + "/live?token=secret", "window", 4)

    events = event_bus.published_events
    expected = [row.score for row in model.score(parts, sample_rate=SAMPLE_RATE)]
    assert [event["score"] for event in events.select("window")] == pytest.approx(expected)
    assert {event["file"] for event in events.select("window")} == {origin}
    assert events.types[3:6] == ["problem", "recovered", "dropped"]
    assert events.select("window")[2]["start"] > 2 * CLIP_SECONDS


@pytest.mark.parametrize("container", ["MP3", "OGG"])
def test_lossy_stream_is_decoded_and_named(start_server, watch_url, faulty, container):
    stereo = np.tile(faulty, (2, 2)).T
    address = start_server(HttpHandler, [create_response(stereo, container)])
    window = watch_url(f"http://{CREDENTIALS}@{address}/", "window")
    assert "kHz" in window["reason"]
    assert "encoding" in window["reason"]


def test_password_comes_from_environment(start_server, watch_url, healthy, monkeypatch):
    address = start_server(HttpHandler, [create_response(healthy)])
    monkeypatch.setenv("ODDHUM_STREAM_PASSWORD", "secret/1")
    assert watch_url(f"http://camera@{address}/", "window")["verdict"] == "healthy"


@pytest.mark.parametrize(("scheme", "handler"), [("http", HttpHandler), ("rtsp", RtspHandler)])
def test_rejected_login_is_reported(start_server, watch_url, scheme, handler):
    url = f"{scheme}://camera:wrong-secret@{start_server(handler, [])}/"
    assert "401" in watch_url(url, "problem")["message"]


def test_stalled_server_times_out(start_server, watch_url, monkeypatch):
    monkeypatch.setattr(url_module, "_OPEN_TIMEOUT_SECONDS", 0.2)
    is_finished = threading.Event()
    address = start_server(HttpHandler, iter(is_finished.wait, True))
    assert "timed out" in watch_url(f"http://{CREDENTIALS}@{address}/", "problem")["message"]
    is_finished.set()


@pytest.mark.parametrize("form", ["redirect", "playlist"])
def test_server_cannot_select_local_file(
    start_server, watch_url, event_bus, healthy, tmp_path, form
):
    soundfile.write(path := tmp_path / "local.wav", healthy, SAMPLE_RATE)
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{path.as_uri()}\n#EXT-X-ENDLIST\n"
    response = (302, {"Location": path.as_uri()}, b"")
    if form == "playlist":
        response = (200, {"Content-Type": "application/x-mpegurl"}, playlist.encode())
    watch_url(f"http://{CREDENTIALS}@{start_server(HttpHandler, [response])}/a.m3u8", "problem")
    assert "window" not in event_bus.published_events.types


@pytest.mark.parametrize(("is_trusted", "expected"), [(True, "window"), (False, "problem")])
def test_https_verifies_certificate(
    start_server, watch_url, event_bus, healthy, tmp_path, monkeypatch, is_trusted, expected
):
    command = [prerequisites.find_executable("openssl"), "req", "-x509", "-newkey", "rsa:2048"]
    command += ["-nodes", "-keyout", "key", "-out", "certificate", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
    address = start_server(HttpHandler, [create_response(np.tile(healthy, 2))], context)
    watch_url(f"https://{CREDENTIALS}@{address}/", expected)
    assert event_bus.published_events.types[1] == expected


@pytest.mark.parametrize(
    "url",
    [
        "file:///secret.wav",
        "concat:secret.wav",
        "secret.wav",
        "rtsp://camera:12/secret@camera.invalid/",
        "rtsp://camera:secret",
        "http://[secret",
        "http:///secret",
    ],
)
def test_invalid_url_error_omits_url(url):
    with pytest.raises(oddhum.InputError, match="expected a stream URL") as error:
        UrlConfig(url)
    assert "secret" not in str(error.value)
    assert error.value.__context__ is None
