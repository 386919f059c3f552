"""Real PortAudio, on virtual devices that only these tests can see."""

import socket
import subprocess
import sys
from contextlib import suppress
from ctypes.util import find_library
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import prerequisites
import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE

import oddhum
from oddhum.audio.samples import convert_to_float32

# Plays a file as fast as it is read.
FILE_DEVICE = """
pcm.pump_microphone {{ type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{}" }}
pcm.!default pump_microphone
"""
PULSE_DEVICE = 'pcm.!default {{ type pulse; server "unix:{}" }}'


@pytest.fixture
def alsa(tmp_path):
    """Return the environment in which ALSA has only the given device."""
    if sys.platform != "linux" or not find_library("portaudio"):
        prerequisites.skip_or_fail("PortAudio with ALSA")

    def alsa(device):
        (tmp_path / "alsa.conf").write_text(device)
        return {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}

    return alsa


class PulseAudio:
    """A sound server whose one microphone plays a tone in real time."""

    def __init__(self, home):
        self.home, self.socket = home, home / "socket"

    def plug_in(self):
        modules = ["sine-source", f"native-protocol-unix socket={self.socket} auth-anonymous=1"]
        self.process = subprocess.Popen(
            [
                *(
                    prerequisites.find_executable("pulseaudio"),
                    "-n",
                    "--exit-idle-time=-1",
                    "--use-pid-file=no",
                ),
                *("--realtime=no", "--high-priority=no"),
                *(f"--load=module-{module}" for module in modules),
            ],
            env={"HOME": self.home, "XDG_RUNTIME_DIR": self.home},
            stderr=subprocess.DEVNULL,
        )

    def accepts_connections(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def unplug(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def pulse(wait_until):
    with TemporaryDirectory() as home:  # short, as a socket's path must be
        server = PulseAudio(Path(home))
        server.plug_in()
        try:
            wait_until(server.accepts_connections)
            yield server
        finally:
            server.unplug()


@pytest.fixture
def play_samples(alsa, tmp_path):
    """Return the environment of a device that records (frame_count[, channel_count]) samples."""

    def play_samples(samples):
        convert_to_float32(samples).tofile(tmp_path / "samples.raw")
        return alsa(FILE_DEVICE.format(tmp_path / "samples.raw"))

    return play_samples


def get_child_pids(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def test_learns_and_scores_selected_channels(
    start_watch, play_samples, healthy_windows, faulty, tmp_path
):
    first, third = [*healthy_windows[:9], faulty], healthy_windows[:1:-1]
    frames = np.stack([np.hstack(first), np.hstack(third) * 0, np.hstack(third)], axis=1)
    options = "--learn", 9 * CLIP_SECONDS, "--window", CLIP_SECONDS, "--rate", SAMPLE_RATE
    path, env = tmp_path / "new.oddhum", play_samples(frames)

    watch = start_watch(path, "--microphone", "pump", *options, "--channel", "2,0", env=env)
    watching, window = watch.wait_for("watching"), watch.wait_for("window")
    assert (watching["sample_rate"], watching["channel"]) == (SAMPLE_RATE, "2,0")
    expected = oddhum.load(path).score(frames, sample_rate=SAMPLE_RATE)[-1]
    assert (window["start"], window["score"]) == (expected.start, pytest.approx(expected.score))
    assert window["recorded_at"] < window["time"]
    assert watch.terminate().events.types[-1] == "stop"


def test_unknown_device_error_lists_devices(start_watch, model_copy_path, alsa):
    env = alsa(FILE_DEVICE.format("/dev/zero"))
    watch = start_watch(model_copy_path, "--microphone", "USB", env=env)
    assert "0  pump_microphone" in watch.finish(2).stderr


def test_capture_process_reconnects_and_exits_with_parent(
    start_watch, alsa, pulse, healthy_directory, tmp_path, wait_until
):
    oddhum.fit(sorted(healthy_directory.iterdir())[:4], window=1).save(tmp_path / "short.oddhum")
    env = alsa(PULSE_DEVICE.format(pulse.socket))
    watch = start_watch(tmp_path / "short.oddhum", "--microphone", env=env)

    def wait_for_signal():
        while (window := watch.wait_for("window"))["end"] == window["start"]:
            pass  # on a busy machine, a window may be overdue
        assert window["end"] - window["start"] == pytest.approx(1)

    wait_for_signal()
    assert "portaudio" not in Path(f"/proc/{watch.process.pid}/maps").read_text()
    pulse.unplug()
    watch.wait_for("problem", part="source")
    while "plugged in" not in watch.wait_for("window", verdict="unusable")["reason"]:
        pass  # a read that hangs is overdue before the watchdog ends it
    pulse.plug_in()
    watch.wait_for("recovered", part="source")
    assert watch.wait_for("dropped")["seconds"] > 1
    wait_for_signal()

    (child_pid,) = get_child_pids(watch.process.pid)
    watch.kill()
    wait_until(lambda: not is_running(child_pid))
