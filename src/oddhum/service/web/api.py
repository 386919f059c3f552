"""JSON and CSV endpoints, and the Prometheus metrics."""

import csv
import io
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import batched, chain
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST

from oddhum.service.metrics import format_metrics
from oddhum.service.spectra import decode_spectrum
from oddhum.service.status import MachineStatus
from oddhum.service.storage.alarms import AlarmLog
from oddhum.service.storage.history import HOUR_SECONDS, SUMMARY_COLUMNS, WINDOW_COLUMNS
from oddhum.service.web.periods import Period
from oddhum.service.web.rendering import CurrentMachine, CurrentSite, format_timestamp
from oddhum.service.worker import MachineWorker
from oddhum.support.text import escape_csv_formula
from oddhum.support.types import FloatArray

_DEFAULT_LIMIT, _MAX_LIMIT = 1000, 100_000
_MAX_MARKER_COUNT = 500
_CSV_BATCH_SIZE = 1000

router = APIRouter()


@router.get("/api/machines")
def list_machines(site: CurrentSite) -> Response:
    return JSONResponse([_describe_machine(*item) for item in site.get_statuses().items()])


@router.get("/api/machines/{name:path}/windows")
def list_windows(
    machine: CurrentMachine,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Annotated[int, Query(ge=1, le=_MAX_LIMIT)] = _DEFAULT_LIMIT,
) -> Response:
    start, end = _convert_to_seconds(since, -math.inf), _convert_to_seconds(until, math.inf)
    return JSONResponse([*map(_format_time, machine.history.get_windows(start, end, limit))])


@router.get("/api/machines/{name:path}/windows.csv")
def export_windows(machine: CurrentMachine, period: Period = Period.DAY) -> Response:
    rows = machine.history.iterate_windows(period.get_start_time())
    return _create_csv_response(f"{machine.config.slug}-windows", WINDOW_COLUMNS, rows)


@router.get("/api/machines/{name:path}/hourly.csv")
def export_summaries(machine: CurrentMachine, period: Period = Period.DAY) -> Response:
    rows = machine.history.get_summaries(period.get_start_time(), HOUR_SECONDS)
    return _create_csv_response(f"{machine.config.slug}-hourly", SUMMARY_COLUMNS, rows)


@router.get("/api/machines/{name:path}/charts")
def get_charts(site: CurrentSite, machine: CurrentMachine, period: Period = Period.DAY) -> Response:
    start, calibration = period.get_start_time(), machine.model and machine.model.calibration
    retains_windows = site.config.window_retention_seconds >= period.seconds
    step_seconds = max(period.step_seconds, 0 if retains_windows else HOUR_SECONDS)
    alarms = AlarmLog(site.database, [machine.id]).get_alarms(start, _MAX_MARKER_COUNT)
    model_changes = machine.history.get_model_changes(start, _MAX_MARKER_COUNT)
    history = {
        "start": start,
        "end": time.time(),
        "step_seconds": step_seconds,
        "summaries": machine.history.get_summaries(start, step_seconds),
        "alarms": [asdict(alarm) for alarm in alarms],
        "model_changes": [change["time"] for change in model_changes],
        "unfamiliar_threshold": calibration and calibration.threshold,
        "anomaly_change_db": calibration and calibration.anomaly_change_db,
    }
    return JSONResponse({"history": history, "spectrum": _describe_spectrum(machine, period)})


@router.get("/metrics")
def get_metrics(site: CurrentSite) -> Response:
    return Response(format_metrics(site), media_type=CONTENT_TYPE_LATEST)


def _describe_machine(machine: MachineWorker, status: MachineStatus) -> dict[str, Any]:
    alarm, window = machine.recorder.state.alarm, machine.recorder.state.window
    return {
        "name": machine.name,
        "state": status.state,
        "detail": status.detail,
        "alarm": alarm and alarm.kind,
        "severity": alarm and alarm.severity,
        "alarm_id": alarm and alarm.id,
        "learning_progress": status.progress,
        "problems": {part: problem.message for part, problem in machine.problems.active.items()},
        "window": window and _format_time(window),
    }


def _describe_spectrum(machine: MachineWorker, period: Period) -> dict[str, Any] | None:
    recorded = machine.recorder.state
    layout, latest_db = recorded.layout, recorded.spectrum_db
    if not layout:
        return None
    low_db, median_db, high_db = layout.healthy_db
    step_seconds = period.spectrum_step_seconds
    rows = machine.history.get_spectra(period.get_start_time(), step_seconds, layout.checksum)
    spectra_db = [decode_spectrum(row["levels_db"]) for row in rows]
    return {
        "frequencies_hz": layout.frequencies_hz.tolist(),
        "channel_count": layout.channel_count,
        "low_db": _round_levels(low_db),
        "high_db": _round_levels(high_db),
        "latest_db": None if latest_db is None else _round_levels(latest_db),
        "step_seconds": step_seconds,
        "columns": [
            {"time": row["time"], "change_db": _round_levels(levels - median_db)}
            for row, levels in zip(rows, spectra_db, strict=True)
        ],
    }


def _round_levels(levels_db: FloatArray) -> Any:
    return levels_db.astype(np.float64).round(1).tolist()


def _convert_to_seconds(moment: datetime | None, default: float) -> float:
    """A time without an offset is in UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else default


def _format_time(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"time": format_timestamp(row["time"])}


def _create_csv_response(
    stem: str, columns: Sequence[str], rows: Iterable[dict[str, Any]]
) -> Response:
    def iterate_chunks() -> Iterator[str]:
        records = ([row[column] for column in columns] for row in map(_format_time, rows))
        for batch in batched(chain([columns], records), _CSV_BATCH_SIZE, strict=False):
            buffer = io.StringIO()
            csv.writer(buffer).writerows(
                [escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in record]
                for record in batch
            )
            yield buffer.getvalue()

    headers = {"Content-Disposition": f'attachment; filename="{stem}.csv"'}
    return StreamingResponse(iterate_chunks(), media_type="text/csv", headers=headers)
