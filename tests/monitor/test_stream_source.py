"""Segmentation, overflow and outages of a continuous source, with scripted captures."""

import threading
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE

from oddhum.monitor.sources import capture_queue, stream
from oddhum.monitor.sources.capture_queue import Block, Outage
from oddhum.monitor.sources.stream import StreamSource


@pytest.fixture
def create_source(event_bus, monkeypatch):
    monkeypatch.setattr(stream, "GRACE_SECONDS", 1e6)
    monkeypatch.setattr(capture_queue, "_MIN_RETRY_SECONDS", 0.02)

    def create_source(connect):
        capture = SimpleNamespace(name="test", is_live=True, blocks_when_full=False)
        capture.connect = lambda options: connect()
        return StreamSource(capture, event_bus)

    return create_source


def create_block(seconds, value=0):
    return Block(np.full((seconds * SAMPLE_RATE, 1), value, np.float32), SAMPLE_RATE)


@pytest.mark.parametrize("seed", range(5))
def test_windows_are_independent_of_block_sizes(create_source, model, seed):
    rng, size = np.random.default_rng(seed), CLIP_SECONDS * SAMPLE_RATE
    samples = rng.standard_normal((5 * size + 777, 1), np.float32)
    parts = np.split(samples, np.sort(rng.integers(len(samples), size=3**seed)))
    source = create_source(lambda: (Block(part, SAMPLE_RATE) for part in parts))
    windows = list(filter(None, source.iterate_windows(model.extractor)))
    for window, start in zip(windows, [*range(0, 5 * size, size), 4 * size + 777], strict=True):
        assert window.start == start / SAMPLE_RATE
        assert np.array_equal(window.samples, samples[start : start + size].T)


def test_signal_beyond_queue_capacity_is_dropped_and_counted(create_source, model, event_bus):
    is_blocked, has_overflowed, is_drained = (threading.Event() for _ in range(3))

    def connect():
        yield create_block(CLIP_SECONDS)
        is_blocked.wait()
        yield from [create_block(1)] * 100
        has_overflowed.set()
        is_drained.wait()
        yield create_block(CLIP_SECONDS)

    windows = filter(None, create_source(connect).iterate_windows(model.extractor))
    next(windows)
    is_blocked.set()
    has_overflowed.wait()
    assert list(islice(windows, 60 // CLIP_SECONDS))[-1].end == CLIP_SECONDS + 60
    is_drained.set()
    assert [window.start for window in windows] == [CLIP_SECONDS + 100]
    event_bus.deliver()
    assert event_bus.state.dropped_seconds == 40


def test_no_window_spans_an_outage(create_source, model, event_bus):
    connections = iter(
        [[create_block(CLIP_SECONDS + 1, 1), Outage("unplugged")], [create_block(CLIP_SECONDS, 2)]]
    )
    source = create_source(lambda: (item for item in next(connections)))
    first, second = filter(None, source.iterate_windows(model.extractor))
    assert (set(first.samples.flat), set(second.samples.flat)) == ({1}, {2})
    event_bus.deliver()
    assert event_bus.published_events.types == ["problem", "recovered", "dropped"]
    assert event_bus.state.dropped_seconds > 1


def test_dead_source_raises_unusable_alarm(
    create_source, open_session, run_until, event_bus, monkeypatch
):
    clock = iter(range(10**6))
    monkeypatch.setattr(stream, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(stream, "GRACE_SECONDS", 0)
    monkeypatch.setattr(stream, "IDLE_SECONDS", 0.005)
    source = create_source(lambda: (item for item in [Outage("unplugged")]))
    steps = open_session(None, session_options={"source": source}).iterate_steps()
    alarm = run_until(steps, "alarm")
    steps.close()
    assert (alarm["kind"], alarm["reason"], alarm["audio"]) == ("unusable", "unplugged", None)
    assert event_bus.state.problems == {"source"}


def test_capture_exception_propagates(create_source, model):
    with pytest.raises(ZeroDivisionError):
        list(create_source(lambda: 1 / 0).iterate_windows(model.extractor))
