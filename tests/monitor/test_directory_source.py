import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE, write_clips

from oddhum.audio.windows import DecodeFailure
from oddhum.monitor.config import DirectoryConfig
from oddhum.monitor.sources import directory
from oddhum.monitor.sources.directory import DirectorySource
from oddhum.monitor.sources.processed_files import TextFileLog


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def clock(monkeypatch):
    """Simulated time, which advances only when the source sleeps or a test sets it."""
    clock = SimpleNamespace(now=0.0, thread_time=lambda: 0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(directory, "time", clock)
    return clock


@pytest.fixture
def open_directory(inbox, model, event_bus, tmp_path, clock):
    """Each call is a restart, and returns a function that collects some seconds of windows."""

    def open_directory():
        log = TextFileLog(tmp_path / "judged.txt", event_bus)
        source = DirectorySource(inbox, log, event_bus, output_directories=[inbox / "output"])
        stream = source.iterate_windows(model.extractor)

        def collect_windows(seconds=4, max_count=None):
            windows, deadline = [], clock.now + seconds
            while clock.now < deadline and len(windows) != max_count:
                windows += filter(None, [next(stream)])
            event_bus.deliver()
            return windows

        return collect_windows

    return open_directory


def get_names(windows):
    return [Path(window.file).name for window in windows]


def test_backlog_gives_same_rows_as_score(
    open_session, run_until, event_bus, model, inbox, healthy_windows
):
    batch = write_clips(inbox / "día [1]", healthy_windows[:6])
    (batch / "notes.txt").write_text("oiled")
    (batch / "._000.wav").write_bytes(b"Finder")
    run_until(open_session(DirectoryConfig(inbox)).iterate_steps(), "window", 6)
    events = event_bus.published_events
    assert events.select("backlog")[0]["files"] == 6
    for event, row in zip(events.select("window"), model.score(batch), strict=True):
        assert (event["file"], event["score"]) == (row.file, pytest.approx(row.score))


def test_files_are_scored_in_natural_order(open_directory, inbox, healthy):
    for number in 10, 2, 1:
        soundfile.write(inbox / f"rec{number}.wav", healthy, SAMPLE_RATE)
    assert get_names(open_directory()()) == ["rec1.wav", "rec2.wav", "rec10.wav"]


def test_restart_repeats_only_interrupted_file(open_directory, inbox, healthy):
    write_clips(inbox, [healthy, np.tile(healthy, 10)])
    assert get_names(open_directory()(max_count=2)) == ["000.wav", "001.wav"]
    assert [window.start / CLIP_SECONDS for window in open_directory()()] == [*range(10)]
    assert open_directory()() == []


def test_moved_file_is_not_scored_again(open_directory, inbox, healthy_windows):
    write_clips(inbox, healthy_windows[:2])
    collect_windows = open_directory()
    assert len(collect_windows()) == 2
    (inbox / "done").mkdir()
    (inbox / "000.wav").move_into(inbox / "done")
    assert collect_windows() == []
    (inbox / "001.wav").move_into(inbox / "done")
    assert open_directory()() == []


def test_same_name_size_and_time_with_other_content_is_scored(
    open_directory, inbox, healthy_windows
):
    collect_windows = open_directory()
    for day, samples in enumerate(healthy_windows[:2]):
        os.utime(write_clips(inbox / f"day {day}", [samples]) / "000.wav", (0, 0))
        assert len(collect_windows()) == 1


def test_log_of_release_0_1_0_is_honored(open_directory, inbox, healthy, tmp_path):
    for path in inbox, inbox / "día 1":
        os.utime(write_clips(path, [healthy]) / "000.wav", ns=(0, 1_767_225_600_123_456_789))
        assert (path / "000.wav").stat().st_size == 128_044
    # The keys that release 0.1.0 computes for these two files.
    (tmp_path / "judged.txt").write_text("91aad20309187f99e752\n1f85103ae0f31ca16989\n")
    write_clips(inbox, [healthy], prefix="new")
    assert get_names(open_directory()()) == ["new000.wav"]
    (inbox / "día 1").rename(inbox / "archive")
    assert open_directory()() == []


@pytest.mark.parametrize("form", ["wav", "flac", "open-ended wav", "empty wav"])
def test_partial_file_is_scored_once_complete(open_directory, inbox, event_bus, healthy, form):
    path = inbox / f"a.{form.split()[-1]}"
    soundfile.write(path, np.tile(healthy, 3), SAMPLE_RATE)
    content = path.read_bytes()
    partial = bytearray(b"" if form == "empty wav" else content[: len(content) // 2])
    if form == "open-ended wav":
        partial[4:8] = partial[40:44] = b"\xff" * 4
    path.write_bytes(partial)
    write_clips(inbox, [healthy], prefix="b")

    collect_windows = open_directory()
    assert get_names(collect_windows()) == ["b000.wav"]
    path.write_bytes(content)
    assert get_names(collect_windows()) == [path.name] * 3
    (event,) = event_bus.published_events
    assert (event["event"], event["file"]) == ("unfinished", str(path))


def test_damaged_file_is_unusable_after_timeout(open_directory, inbox):
    (inbox / "a.wav").write_text("not audio")
    collect_windows = open_directory()
    assert collect_windows(59) == []
    assert list(map(type, collect_windows())) == [DecodeFailure]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
@pytest.mark.timeout(60)
def test_fifo_is_unusable_and_blocks_nothing(open_directory, inbox, healthy):
    os.mkfifo(inbox / "x.wav")
    write_clips(inbox, [healthy], prefix="y")
    failure, window = open_directory()()
    assert isinstance(failure, DecodeFailure)
    assert get_names([failure, window]) == ["x.wav", "y000.wav"]


def test_growing_file_is_scored_once_after_last_change(open_directory, inbox, event_bus, healthy):
    collect_windows = open_directory()
    with soundfile.SoundFile(inbox / "a.wav", "w", SAMPLE_RATE, 1) as file:
        for part in np.split(np.tile(healthy, 4), 64):
            file.write(part)
            file.flush()
            assert collect_windows(1) == []
    assert "keeps changing" in event_bus.published_events.select("unfinished")[0]["message"]
    assert get_names(collect_windows(60)) == ["a.wav"] * 4


@pytest.mark.parametrize("is_atomic", [False, True])
def test_file_replaced_every_second_is_scored(open_directory, inbox, healthy_windows, is_atomic):
    collect_windows, windows = open_directory(), []
    path = inbox / (".new.wav" if is_atomic else "latest.wav")
    for index, samples in enumerate(healthy_windows):
        soundfile.write(path, samples, SAMPLE_RATE)
        os.utime(path, (index, index))
        path.rename(inbox / "latest.wav")
        windows += collect_windows(1)
    for window, samples in zip(windows, healthy_windows[2:], strict=True):
        assert np.array_equal(window.samples[0] * 2**15, samples)


def test_remounted_directory_is_not_scored_again(open_directory, inbox, event_bus, healthy):
    write_clips(inbox, [healthy])
    collect_windows = open_directory()
    assert len(collect_windows()) == 1
    unmounted = inbox.rename(inbox.with_name("unmounted"))
    assert collect_windows() == []
    unmounted.rename(inbox)
    assert collect_windows() == []
    assert event_bus.published_events.types == ["problem", "recovered"]


def test_overdue_recorder_is_reported(open_directory, inbox, event_bus, healthy, clock):
    collect_windows = open_directory()

    def get_problems_after(minutes, *clips):
        clock.now += 60 * minutes
        write_clips(inbox, clips, prefix=f"{clock.now}-")
        assert len(collect_windows()) == len(clips)
        return event_bus.state.problems

    for _ in range(4):
        assert not get_problems_after(10, healthy)
    assert not get_problems_after(30)
    assert get_problems_after(2) == {"source"}
    assert "no new recording for 32 min" in event_bus.published_events[-1]["message"]
    assert not get_problems_after(1, healthy)


def test_idle_sources_share_scan_budget_but_notice_new_files(
    open_directory, inbox, healthy, clock, monkeypatch
):
    scan_times, find_audio_files = [], directory.find_audio_files
    clock.thread_time = lambda: 0.01 * len(scan_times)
    monkeypatch.setattr(
        directory,
        "find_audio_files",
        lambda path: scan_times.append(clock.now) or find_audio_files(path),
    )
    os.utime(inbox, (0, 0))
    collect_windows, *_ = [open_directory() for _ in range(100)]
    assert collect_windows(101) == []
    assert 100 * clock.thread_time() <= 0.11 * clock.now
    write_clips(inbox, [healthy])
    assert len(collect_windows(3)) == 1


def test_output_directory_is_not_scanned(open_directory, inbox, healthy):
    write_clips(inbox / "output", [healthy], prefix="own")
    write_clips(inbox / "output 2", [healthy])
    assert get_names(open_directory()()) == ["000.wav"]


def test_log_prunes_deleted_files(open_directory, inbox, healthy, tmp_path):
    write_clips(inbox / "old", [healthy] * 5)
    collect_windows = open_directory()
    collect_windows()
    shutil.rmtree(inbox / "old")
    write_clips(inbox, [healthy], prefix="new")
    collect_windows()
    assert len((tmp_path / "judged.txt").read_text().split()) == 1


def test_log_recovers_from_failed_write(event_bus, tmp_path):
    path = tmp_path / "state" / "judged.txt"
    path.parent.write_text("not a directory")
    log = TextFileLog(path, event_bus)
    log.add("first")
    path.parent.unlink()
    log.add("second")
    event_bus.deliver()
    assert event_bus.published_events.types == ["problem", "recovered"]
    assert all(key in TextFileLog(path, event_bus) for key in ["first", "second"])
