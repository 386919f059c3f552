"""Monitors in this process and in a subprocess, and simulated windows to feed them."""

import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile

import numpy as np
import pytest
from helpers import SAMPLE_RATE, simulate_clips

from oddhum.monitor.bus import EventBus
from oddhum.monitor.config import MonitorConfig, StdinConfig
from oddhum.monitor.session import create_session
from oddhum.monitor.sources import stream, tracked_file
from oddhum.support.parallel import limit_blas_threads

TIMEOUT_SECONDS = 90
# On a busy machine a test may be slow to write, and that must not count as a dead source.
NO_TIMEOUT_COMMAND = (
    "from oddhum.monitor.sources import stream; stream.GRACE_SECONDS = 1e6; "
    "from oddhum.cli.main import main; main()"
)


class EventList(list):
    """Events in their JSON form."""

    def select(self, event_type):
        return [event for event in self if event["event"] == event_type]

    @property
    def types(self):
        return [event["event"] for event in self]


class WatchProcess:
    """`oddhum watch`. `events` holds the events up to the last one waited for."""

    def __init__(self, arguments, *, env=None, stdout=subprocess.PIPE, python=()):
        program = ("-c", NO_TIMEOUT_COMMAND) if "--stdin" in arguments else ("-m", "oddhum")
        self.process = subprocess.Popen(
            [sys.executable, *python, *program, "watch", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
        )
        self.events, self._lines, self._messages = (
            EventList(),
            queue.SimpleQueue(),
            queue.SimpleQueue(),
        )
        threading.Thread(target=self._read_events, daemon=True).start()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def _read_events(self):
        for line in self.process.stdout or ():
            self._lines.put(line)
        self._lines.put(None)

    def _read_messages(self):
        self._messages.put(self.process.stderr.read().decode())

    def _get_next_event(self):
        if line := self._lines.get(timeout=TIMEOUT_SECONDS):
            self.events.append(json.loads(line))
            return self.events[-1]
        return None

    def feed(self, *clips):
        self.process.stdin.write(np.concatenate(clips).tobytes())
        self.process.stdin.flush()
        return self

    def wait_for(self, event_type, **fields):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        for event in iter(self._get_next_event, None):
            if event["event"] == event_type and fields.items() <= event.items():
                return event
            assert time.monotonic() < deadline, f"no {event_type} event: {self.events[-5:]}"
        raise AssertionError(f"no {event_type} event: {self.events[-5:]} {self._messages.get()}")

    def finish(self, status=0):
        """End the input, and wait for the exit."""
        self.process.stdin.close()
        list(iter(self._get_next_event, None))
        self.stderr = self._messages.get(timeout=TIMEOUT_SECONDS)
        assert self.process.wait(TIMEOUT_SECONDS) == status, self.stderr
        assert "Traceback" not in self.stderr
        return self

    def terminate(self):
        self.process.terminate()
        self.process.wait(TIMEOUT_SECONDS)
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()


@pytest.fixture(autouse=True)
def single_blas_thread():
    """Match the commands. The thread count changes the rounding of scores."""
    with limit_blas_threads():
        yield


@pytest.fixture
def model_copy_path(model_path, tmp_path):
    """A copy of the model, since a monitor keeps its state beside it."""
    return tmp_path / shutil.copy(model_path, tmp_path)


@pytest.fixture
def start_watch():
    with ExitStack() as stack:

        def start_watch(*arguments, **options):
            watch = WatchProcess(arguments, **options)
            stack.callback(watch.kill)
            return watch

        yield start_watch


@pytest.fixture
def start_stdin_watch(start_watch, model_copy_path):
    """Start `watch` on raw samples from standard input."""
    return lambda *more, **options: start_watch(
        model_copy_path, "--stdin", "--rate", SAMPLE_RATE, *more, **options
    )


@pytest.fixture
def event_bus():
    """A bus whose `published_events` holds what it has delivered."""
    event_bus = EventBus("fan")
    event_bus.published_events = EventList()
    event_bus.sinks.append(
        lambda event, state: event_bus.published_events.append(
            event.to_json(state.name, state.provisional)
        )
    )
    return event_bus


@pytest.fixture
def open_session(event_bus, model_copy_path, tmp_path, monkeypatch):
    """Create a session in this process. Keywords are `MonitorConfig` fields."""
    monkeypatch.setattr(stream, "GRACE_SECONDS", 1e6)
    monkeypatch.setattr(tracked_file, "SETTLE_SECONDS", 0)

    def open_session(source, *, session_options=None, **fields):
        defaults = {"model_path": model_copy_path, "state_directory": tmp_path / "state"}
        config = MonitorConfig(source=source, **defaults | fields)
        return create_session(config, event_bus, threading.Event(), **session_options or {})

    return open_session


@pytest.fixture
def open_replay(open_session, tmp_path):
    """Create a session whose standard input holds the given arrays and bytes."""
    with ExitStack() as stack:

        def open_replay(*parts, sample_rate=SAMPLE_RATE, **fields):
            file = stack.enter_context(TemporaryFile(dir=tmp_path))
            file.writelines(map(bytes, parts))
            file.seek(0)
            return open_session(StdinConfig(file.fileno()), sample_rate=sample_rate, **fields)

        yield open_replay


@pytest.fixture
def replay(open_replay, event_bus):
    """Run an `open_replay` session to its end, and return its events."""

    def replay(*parts, **fields):
        event_bus.published_events = EventList()
        open_replay(*parts, **fields).run()
        return event_bus.published_events

    return replay


@pytest.fixture
def run_until(event_bus):
    """Advance `Session.iterate_steps()` until `count` events of a type exist; return the last."""

    def run_until(steps, event_type, count=1):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while len(events := event_bus.published_events.select(event_type)) < count:
            assert time.monotonic() < deadline, event_bus.published_events[-5:]
            next(steps)
        return events[count - 1]

    return run_until


@pytest.fixture(scope="session")
def wait_until():
    def wait_until(condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return result

    return wait_until


def convert_to_int16(samples):
    return (samples * 2**15).round().astype("<i2")


@pytest.fixture(scope="session")
def healthy(healthy_clip):
    """One window of 16-bit samples."""
    return convert_to_int16(healthy_clip)


@pytest.fixture(scope="session")
def healthy_windows():
    """Twelve different healthy windows."""
    return [convert_to_int16(clip) for clip in simulate_clips(12, seed=2)]


@pytest.fixture(scope="session")
def faulty(healthy_clip):
    """One window with a loud tone at 3 kHz."""
    seconds = np.arange(len(healthy_clip)) / SAMPLE_RATE
    return convert_to_int16(
        healthy_clip + 2 * healthy_clip.std() * np.sin(2 * np.pi * 3001.3 * seconds)
    )


@pytest.fixture(scope="session")
def stopped_windows(healthy_clip):
    """Twelve different windows of room noise, 30 dB below the machine."""
    noise = np.random.default_rng(3).standard_normal((12, len(healthy_clip)))
    return list(convert_to_int16(noise * healthy_clip.std() * 10 ** (-30 / 20)))
