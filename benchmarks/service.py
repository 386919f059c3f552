"""`oddhum serve` with many live streams and a year of history: load, page times, alarm latency.

Each machine is a 16 kHz WAV stream of simulated sound from a local HTTP server, sent in real time.
"""

import argparse
import asyncio
import io
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil
import soundfile
from harness import format_table
from playwright.sync_api import sync_playwright

import oddhum
from oddhum.audio.simulation import simulate_clip
from oddhum.service.spectra import SpectrumLayout, encode_spectrum
from oddhum.service.storage.database import Database
from oddhum.service.web.periods import Period

SAMPLE_RATE, WINDOW_SECONDS, BLOCKS_PER_SECOND = 16_000, 10, 2
DAY_SECONDS, WINDOW_RETENTION_DAYS = 86_400, 7
WARM_UP_SECONDS, PAGE_TIMING_SECONDS = 25, 22
# `series(time)` holds the times from ?1 to ?2 in steps of ?3, for every machine.
SERIES = """WITH RECURSIVE series(time) AS (
    SELECT ?1 UNION ALL SELECT time + ?3 FROM series WHERE time + ?3 < ?2
) INSERT INTO {} SELECT {} FROM machines CROSS JOIN series"""


def fill_database(path, machine_count, model):
    """Write what a year leaves with the default retention, and one alarm every second day."""
    with closing(Database(path)) as database:
        for index in range(machine_count):
            database.register_machine(f"m{index}")
    layout, now = SpectrumLayout.create_for_model(model), int(time.time()) // 3600 * 3600
    spectrum = f"time, {layout.checksum}, x'{encode_spectrum(layout.healthy_db[2]).hex()}'"
    window = "id, time, time, 'stream', 0, 10, 1 + sin(time), 0.5, 'healthy', '', 1.5, NULL"
    alarm = "NULL, id, 'anomaly', 'critical', 'a tone', time, time + 600, 9, 9, NULL, 'acknowledge'"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("PRAGMA synchronous = OFF")
        [trigger] = connection.execute("SELECT sql FROM sqlite_schema WHERE type = 'trigger'")
        connection.execute("DROP TRIGGER summarize_window")
        for name, columns, days, step_seconds in [
            ("windows", window, WINDOW_RETENTION_DAYS - 0.05, WINDOW_SECONDS),
            ("hourly_summaries", "id, time, 360, 3, 0, 360, 400, 3, 360, 500, 3", 365, 3600),
            ("spectra", f"id, 3600, {spectrum}", 365, 3600),
            ("spectra", f"id, 60, {spectrum}", 1.95, 60),
            ("alarms", alarm, 365, 2 * DAY_SECONDS),
        ]:
            start = now - round(days * DAY_SECONDS)
            connection.execute(SERIES.format(name, columns), [start, now, step_seconds])
        connection.execute(trigger[0])


class StreamServer:
    """Serves /INDEX. Stream 0 has a fault. `sent_at[index]` lists when each window was sent."""

    def __init__(self, healthy_clips, faulty_clips):
        self.sent_at = defaultdict(list)
        self._clips = [
            [(clip * 2**15).astype("<i2") for clip in clips]
            for clips in (faulty_clips, healthy_clips)
        ]
        header = io.BytesIO()
        soundfile.write(header, np.zeros(0), SAMPLE_RATE, format="WAV")
        self._header = header.getvalue()[:-4] + b"\xff" * 4  # an unknown length
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._send, "127.0.0.1", 0))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _send(self, reader, writer):
        index = int((await reader.readuntil(b"\r\n\r\n")).split()[1][1:])
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: audio/wav\r\n\r\n" + self._header)
        clips, due = self._clips[index > 0], time.time()
        with suppress(ConnectionError):
            for window_index in count(index):
                clip = clips[window_index % len(clips)]
                for block in np.split(clip, WINDOW_SECONDS * BLOCKS_PER_SECOND):
                    due += 1 / BLOCKS_PER_SECOND
                    await asyncio.sleep(due - time.time())
                    writer.write(block.tobytes())
                    await writer.drain()
                self.sent_at[index].append(time.time())


def create_site(directory, machine_count):
    rng = np.random.default_rng(0)
    healthy_clips = [simulate_clip("steady", rng) for _ in range(120)]
    model = oddhum.fit(healthy_clips[:110], sample_rate=SAMPLE_RATE)
    model.save(directory / "fan.oddhum")
    faulty_clips = [simulate_clip("steady", rng, fault="bearing") for _ in range(10)]
    streams = StreamServer(healthy_clips[110:], faulty_clips)
    tables = [
        f'[[machine]]\nname = "m{index}"\nmodel = "fan.oddhum"\n'
        f'url = "http://127.0.0.1:{streams.port}/{index}"\n'
        for index in range(machine_count)
    ]
    (directory / "site.toml").write_text('state = "."\n' + "".join(tables))
    fill_database(directory / "history.sqlite", machine_count, model)
    return streams, model.alarm_rule.needed


def measure_pages(client, machine_count):
    """Request every page repeatedly, for a different machine each time."""
    alarm_id = client.get("/api/machines/m0/charts?period=year").json()["history"]["alarms"][0][
        "id"
    ]
    paths = ["/", "/inbox", "/log", f"/alarms/{alarm_id}", "/machines/NAME", "/api/machines"]
    paths += ["/api/machines/NAME/windows", "/metrics"]
    paths += [f"/api/machines/NAME/charts?period={period}" for period in Period]
    seconds, deadline = defaultdict(list), time.monotonic() + PAGE_TIMING_SECONDS
    for index in takewhile(lambda _: time.monotonic() < deadline, count()):
        for path in paths:
            response = client.get(path.replace("NAME", f"m{index % machine_count}"))
            seconds[path].append(response.raise_for_status().elapsed.total_seconds())
    return seconds


def count_scored_windows(client, streams):
    """Return how many of the windows sent so far have a score 2 s later, and how many were sent."""
    sent_counts = {index: len(times) for index, times in streams.sent_at.items()}
    time.sleep(2)
    scored_count = 0
    for index, sent_count in sent_counts.items():
        rows = client.get(f"/api/machines/m{index}/windows?limit=50").json()
        live_count = sum(row["file"] != "stream" and row["score"] is not None for row in rows)
        scored_count += min(live_count, sent_count)
    return scored_count, sum(sent_counts.values())


def run_benchmark(directory, machine_count):
    streams, needed_count = create_site(directory, machine_count)
    command = [sys.executable, "-m", "oddhum", "serve", directory / "site.toml", "--port", "0"]
    with sync_playwright() as playwright, psutil.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            line = next(line for line in server.stderr if line.startswith(b"Serving")).decode()
            url, started_at = line.split(" at ")[1].split()[0], time.time()
            client = httpx.Client(base_url=url, timeout=30, trust_env=False)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page()
            page.goto(url)
            time.sleep(max(started_at + WARM_UP_SECONDS - time.time(), 0))
            server.cpu_percent()
            page.wait_for_function(
                "() => document.querySelector('#machine-1:is(.warning, .critical)')"
            )
            latency_seconds = time.time() - streams.sent_at[0][needed_count - 1]
            cpu_percent = server.cpu_percent()
            page_seconds = measure_pages(client, machine_count)
            scored_count, sent_count = count_scored_windows(client, streams)
            # These draw charts and refit a model, which counts toward the peak memory.
            alarm_path = f"/alarms/{client.get('/api/machines').json()[0]['alarm_id']}"
            evidence_seconds, preview_seconds = (
                client.get(f"{alarm_path}/{name}").raise_for_status().elapsed.total_seconds()
                for name in ("evidence", "update")
            )
            status = Path(f"/proc/{server.pid}/status").read_text()
            peak_mb = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        finally:
            server.terminate()
    return [
        ["windows scored within 2 s, of those sent", f"{scored_count} of {sent_count}", "all"],
        ["server CPU, site page open", f"{cpu_percent:.0f}% of one core", "under 200%"],
        ["server peak memory", f"{peak_mb:,.0f} MB", "under 1,000 MB"],
        ["database size", f"{(directory / 'history.sqlite').stat().st_size / 1e6:,.0f} MB", ""],
        ["end of the alarm's window to the screen", f"{latency_seconds:.1f} s", "under 2 s"],
        ["an alarm's evidence, loaded after its page", f"{evidence_seconds:.1f} s", ""],
        ["the preview of an update", f"{preview_seconds:.1f} s", ""],
        *(
            [
                f"`{'/alarms/ID' if path.startswith('/alarms') else path}`, median and maximum",
                f"{1000 * np.median(values):.0f} ms, {1000 * max(values):.0f} ms",
                "under 300 ms",
            ]
            for path, values in page_seconds.items()
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=100)
    machine_count = parser.parse_args().machines
    with TemporaryDirectory() as directory:
        rows = run_benchmark(Path(directory), machine_count)
    print(format_table([f"{machine_count} machines", "measured", "target"], rows))


if __name__ == "__main__":
    main()
