"""Evidence cards: the charts and audio of single windows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

from oddhum.audio.sources import Source
from oddhum.model.model import Model
from oddhum.report.audio_excerpts import AudioExcerpt, encode_excerpts
from oddhum.report.charts import EncodedImage
from oddhum.report.feature_plots import draw_impacts, draw_modulation, draw_spectrum
from oddhum.report.spectrogram_plots import draw_diagnostic_maps, draw_marked_spectrogram
from oddhum.report.summary import Summary, select_evidence_windows, summarize_windows
from oddhum.report.window_details import (
    WindowDetails,
    collect_window_details,
    find_nearest_healthy_windows,
)
from oddhum.scoring.results import Row
from oddhum.support.progress import ProgressCallback, ignore_progress

MAX_CARD_COUNT = 3
_TITLES_AND_CAPTIONS = frozendict(
    spectrum=(
        "Spectrum",
        "Above, the mean level against all healthy windows. Below, its difference from the nearest "
        "healthy windows.",
    ),
    spectrogram=(
        "Spectrogram",
        "Level over time and frequency. Outlines mark the frequency range of each reason.",
    ),
    impacts=(
        "Impacts",
        "Above, the peak level in each band. Below, the envelope of one band. The gray interval is "
        "excluded from the score, so that a single transient is not a fault.",
    ),
    rhythm=(
        "Rhythm",
        "The modulation spectrum of one band's envelope. Compare the marked peaks, in Hz, with "
        "shaft, gear and bearing frequencies.",
    ),
    kept=("Denoised", "The low-rank part that is attributed to the machine. Only this is scored."),
    removed=(
        "Denoiser residual",
        "The part that is attributed to noise. Red is louder in the recording, and blue quieter.",
    ),
    errors=(
        "Reconstruction error",
        "The error of the autoencoder that was trained on healthy windows. It gives the score.",
    ),
)


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    image: EncodedImage


@dataclass(frozen=True)
class EvidenceCard:
    """The evidence for one window.

    Attributes:
        channel_name: The channel that is shown, or None if the model has only one.
        excerpts: The window's audio, then that of the nearest healthy window if there is one.
            Empty if the window is inaudible.
    """

    row: Row
    recorded_at: datetime | None
    channel_name: str | None
    charts: list[Chart]
    excerpts: list[AudioExcerpt]


def create_evidence_cards(
    model: Model,
    sources: Sequence[Source],
    healthy_sources: Sequence[Source] = (),
    max_count: int = MAX_CARD_COUNT,
    *,
    summary: Summary | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[EvidenceCard]:
    """Return cards for the windows of `sources` that `select_evidence_windows` selects.

    Args:
        healthy_sources: Recordings in which to find each card's nearest healthy window.
        summary: That of `sources`, if they are already scored.

    Raises:
        InputError: `healthy_sources` has no healthy window, or a file changed while it was read.
    """
    summary = summary or summarize_windows(
        model, model.score_windows(model.extract_sources(sources))
    )
    selected = select_evidence_windows(summary, max_count)
    all_details = collect_window_details(model, selected, sources)
    window_groups = [[details.window] for details in all_details]
    if healthy_sources and selected:
        nearest = find_nearest_healthy_windows(model, selected, healthy_sources, progress)
        for group, window in zip(window_groups, nearest, strict=True):
            group.append(window)

    # The MP3 encoder releases the GIL, so it runs while the charts are drawn.
    with ThreadPoolExecutor(1) as pool:
        futures = [
            pool.submit(
                encode_excerpts,
                group,
                center_seconds=details.analysis.transient.peak_seconds,
                channel_index=details.channel_index,
            )
            for details, group in zip(all_details, window_groups, strict=True)
        ]
        charts = [
            _draw_charts(one, model) for one in progress(all_details, "Drawing", len(selected))
        ]
    names = model.extractor.channel_names
    return [
        EvidenceCard(
            row=details.row,
            recorded_at=details.scored.recorded_at,
            channel_name=names[details.channel_index] if len(names) > 1 else None,
            charts=card_charts,
            excerpts=future.result(),
        )
        for details, card_charts, future in zip(all_details, charts, futures, strict=True)
    ]


def _draw_charts(details: WindowDetails, model: Model) -> list[Chart]:
    analyzer = model.extractor.analyzer
    images = {
        "spectrum": draw_spectrum(details, analyzer),
        "spectrogram": draw_marked_spectrogram(details, analyzer),
        "impacts": draw_impacts(details, analyzer),
        "rhythm": draw_modulation(details, analyzer),
    } | draw_diagnostic_maps(details, model)
    return [Chart(name, *_TITLES_AND_CAPTIONS[name], image) for name, image in images.items()]
