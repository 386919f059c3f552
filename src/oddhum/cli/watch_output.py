"""The events of `watch` on standard output: a status line on a terminal, otherwise JSON lines."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

lazy from rich.live import Live
lazy from rich.text import Text

from oddhum.cli.console import print_message
from oddhum.monitor.bus import EventBus, MonitorState
from oddhum.monitor.events import (
    AlarmEvent,
    Component,
    Event,
    LearningEvent,
    MessageEvent,
    format_time,
)
from oddhum.support.text import escape_control_characters, format_count

_STYLES = frozendict(
    alarm="bold red", clear="green", problem="yellow", dropped="yellow", trend="cyan"
)


@contextmanager
def show_status_line(event_bus: EventBus) -> Iterator[None]:
    """Print each change above a line that shows the current state."""

    def print_event(event: Event, state: MonitorState) -> None:
        if isinstance(event, MessageEvent) and not isinstance(event, LearningEvent):
            text = Text(_format_event(event), _STYLES.get(event.event_type, ""))
            live.console.print(text, soft_wrap=True)
        status = event.message if isinstance(event, LearningEvent) else _format_state(state)
        line = escape_control_characters(f"{state.name}: {status}")
        style = _STYLES["alarm"] if state.alarm else "bold"
        live.update(Text(line, style, no_wrap=True, overflow="ellipsis"), refresh=True)

    with Live(auto_refresh=False) as live:
        event_bus.sinks.append(print_event)
        yield


def _format_event(event: MessageEvent) -> str:
    message = event.message
    if isinstance(event, AlarmEvent):
        message = f"ALARM {message}" + (f" (sound in {event.audio})" if event.audio else "")
    return escape_control_characters(f"{format_time(event.time)[:19]}Z  {message}")


def _format_state(state: MonitorState) -> str:
    """Put the most urgent part first, since a narrow terminal truncates the line."""
    latest = f"{state.time[11:19]}Z {state.verdict}" if state.time else state.phase
    if state.score is not None:
        latest += f", score {state.score:.1f} (limit {state.unfamiliar_threshold:.1f})"
    if state.change_db is not None:
        latest += f", change {state.change_db:.1f} dB"
    parts = [
        state.alarm and f"ALARM {state.alarm}",
        state.problems and f"failing: {', '.join(sorted(state.problems))}",
        latest,
        state.dropped_seconds and f"{state.dropped_seconds:.0f} s dropped",
        state.provisional and "provisional",
        state.reason,
        format_count(sum(state.windows.values()), "window"),
    ]
    return " | ".join(str(part) for part in parts if part)


@contextmanager
def write_json_lines(event_bus: EventBus, stop_event: threading.Event) -> Iterator[None]:
    """Print each event as a JSON line. A closed pipe stops the monitor; a full disk drops lines."""
    unwritten, is_pipe_closed = b"", False

    def write_event(event: Event, state: MonitorState) -> None:
        nonlocal unwritten, is_pipe_closed
        line = f"{json.dumps(event.to_json(state.name, state.provisional))}\n".encode()
        try:
            # A partially written line is completed first, so that the output stays valid.
            for data in unwritten, line:
                unwritten = data
                while unwritten:
                    unwritten = unwritten[os.write(sys.stdout.fileno(), unwritten) :]
        except BrokenPipeError:
            is_pipe_closed = True
            stop_event.set()
        except OSError as error:
            if Component.OUTPUT not in state.problems:
                message = f"cannot write events: {error.strerror}"
                event_bus.report_problem(Component.OUTPUT, message)
                with suppress(OSError):  # standard error may be on the same disk
                    print_message(message)
        else:
            event_bus.report_recovery(Component.OUTPUT)

    event_bus.sinks.append(write_event)
    yield
    if is_pipe_closed:
        raise BrokenPipeError
