"""`explain`: one self-contained HTML page of verdicts and evidence."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from oddhum.audio.sources import Audio, Source, find_sources
from oddhum.model.model import Model, load
from oddhum.model.summary import get_model_warnings, summarize_model
from oddhum.report.charts import VERDICT_COLORS, WIDTH_INCHES
from oddhum.report.evidence import EvidenceCard, create_evidence_cards
from oddhum.report.filters import TEMPLATE_FILTERS
from oddhum.report.summary import Summary, select_highlights, sort_by_severity, summarize_windows
from oddhum.report.timeline import draw_timeline
from oddhum.scoring.results import Row
from oddhum.support.atomic_write import FileKind, resolve_output_path, write_atomic
from oddhum.support.errors import InputError
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.version import VERSION

# These bound the size of the page.
MAX_LISTED_RECORDING_COUNT, MAX_LISTED_ALARM_COUNT = 3000, 10
_HIGHLIGHT_COUNT = 5
_REPORT_FILE = FileKind("an oddhum report", r"\s*<!doctype html>.*? · oddhum</title>".encode())


def explain(
    model: Model | str | os.PathLike[str],
    audio: Audio,
    output: str | os.PathLike[str],
    *,
    healthy: Audio | None = None,
    sample_rate: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Row]:
    """Write an offline HTML report, and return the same rows as `Model.score`.

    Args:
        model: A model or its file.
        audio: Files, directories or arrays.
        output: A path that ends in .html. Only an earlier report is replaced.
        healthy: Recordings in which to find the healthy window nearest to each one shown.
        sample_rate: In Hz, for inputs that state none.
        progress: Wraps each long iteration.

    Raises:
        InputError: `output` is invalid, there are no recordings, or none of `healthy` is healthy.
    """
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"output must be a file that ends in .html, got {output}")
    resolve_output_path(output, _REPORT_FILE)
    sources = _find_distinct_sources(audio, sample_rate)
    healthy_sources = [] if healthy is None else _find_distinct_sources(healthy, sample_rate)
    model_name = None
    if not isinstance(model, Model):
        model_name = Path(model).name
        model = load(model)
    if sample_rate is not None:
        options = replace(model.extractor.read_options, sample_rate=sample_rate)
        model = replace(model, extractor=replace(model.extractor, read_options=options))

    extracted = model.extract_sources(sources, progress=progress)
    summary = summarize_windows(model, model.score_windows(extracted))
    cards = create_evidence_cards(
        model, sources, healthy_sources, summary=summary, progress=progress
    )
    write_atomic(output, _render_page(model, model_name, summary, cards), _REPORT_FILE)
    return summary.assessment.rows


def _find_distinct_sources(audio: Audio, sample_rate: int | None) -> list[Source]:
    """List a file once even if it is named twice, as by `today/ today/pump.wav`."""
    return list(dict.fromkeys(find_sources(audio, sample_rate)))


def _render_page(
    model: Model, model_name: str | None, summary: Summary, cards: list[EvidenceCard]
) -> str:
    environment = Environment(
        loader=PackageLoader("oddhum.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= TEMPLATE_FILTERS
    ordered = sort_by_severity(summary.recordings)
    scored_rows = [row for row in summary.assessment.rows if row.score is not None]
    alarms = sorted(summary.assessment.alarms, key=lambda alarm: alarm.severity != "critical")
    return environment.get_template("report.html").render(
        version=VERSION,
        created_at=datetime.now(UTC),
        model=model,
        model_name=model_name,
        model_summary=summarize_model(model),
        model_warnings=get_model_warnings(model),
        verdict_colors=VERDICT_COLORS,
        summary=summary,
        scored_count=len(scored_rows),
        flagged_count=sum(row.verdict.is_flagged for row in scored_rows),
        listed_alarms=alarms[:MAX_LISTED_ALARM_COUNT],
        highlights=select_highlights(ordered, _HIGHLIGHT_COUNT),
        listed_recordings=ordered[:MAX_LISTED_RECORDING_COUNT],
        recording_numbers={recording.file: recording.number for recording in ordered},
        wide_timeline=draw_timeline(summary, model.calibration, width_inches=2.1 * WIDTH_INCHES),
        narrow_timeline=draw_timeline(summary, model.calibration, width_inches=WIDTH_INCHES),
        cards=cards,
    )
