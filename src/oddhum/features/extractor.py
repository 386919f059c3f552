"""Validation and feature extraction of windows, shared by training and scoring."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import batched, chain, groupby
from statistics import median_low, mode
from typing import Self

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.quality import CleanSignal, SensorFault, check_sensor, compute_clipped_fraction
from oddhum.audio.recording import open_recording, validate_sample_rate
from oddhum.audio.resample import covers_bandwidth, get_max_frequency_hz, resample
from oddhum.audio.sources import Source
from oddhum.audio.windows import DecodeFailure, Window, read_windows
from oddhum.features.batches import map_source_batches
from oddhum.features.filterbank import Filterbank, convert_power_to_db
from oddhum.features.mel import PAPER_SAMPLE_RATE, compute_log_mel, get_mel_filterbank
from oddhum.features.types import ExtractedWindow, InvalidWindow, WindowFeatures, WindowMeasurements
from oddhum.features.views import Analysis, ViewAnalyzer, join_channels
from oddhum.support.errors import InputError
from oddhum.support.parallel import map_in_threads
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray

DEFAULT_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 10.0, 120.0
MIN_WINDOW_SAMPLE_COUNT = 128
SEGMENT_COUNT = 8
_MIN_DURATION_FRACTION = 0.9
_MAX_AMPLITUDE = 1e12  # the square of a larger sample overflows float32
_MAX_PROBED_FILE_COUNT = 40
# The spectra of a batch fit in the L2 cache.
_BATCH_SAMPLE_COUNT, _MAX_BATCH_SIZE = 1 << 17, 64

_get_analyzer = lru_cache(maxsize=32)(ViewAnalyzer)


@dataclass(frozen=True, eq=False)
class _ValidWindow:
    """A window that passed the checks. `channels` is `signal` at the rate of the analysis."""

    window: Window
    signal: CleanSignal
    channels: list[FloatArray]


@dataclass(frozen=True)
class FeatureExtractor:
    """The feature settings of a model.

    Attributes:
        sample_rate: The rate of the analysis in Hz. Other rates are resampled to it.
        read_options: The channel selection, and the rate of inputs that state none.
        channel_names: The names of the selected channels in the training recordings.
        computes_log_mel: Whether to add the spectrogram that the paper's methods need.
    """

    sample_rate: int
    window_seconds: float
    read_options: ReadOptions = ReadOptions()  # noqa: RUF009 - immutable
    channel_names: tuple[str, ...] = ("0",)
    computes_log_mel: bool = False

    def __post_init__(self) -> None:
        validate_sample_rate(self.sample_rate)
        options = replace(self.read_options, training_names=self.channel_names)
        object.__setattr__(self, "read_options", options)
        min_seconds = MIN_WINDOW_SAMPLE_COUNT / self.sample_rate
        if not min_seconds <= self.window_seconds <= MAX_WINDOW_SECONDS:
            raise InputError(
                f"at {self.sample_rate} Hz, clips or windows must last from {min_seconds:.2g} to "
                f"{MAX_WINDOW_SECONDS:g} s, not {self.window_seconds:g} s"
            )

    @classmethod
    def infer_from_sources(
        cls,
        sources: Sequence[Source],
        options: ReadOptions,
        *,
        window_seconds: float | None = None,
        computes_log_mel: bool = False,
    ) -> Self:
        """Use the median clip duration, and the highest rate that 90% of the clips reach.

        Raises:
            InputError: No source can be opened, or the window is too short or too long.
        """
        headers, first_failure = [], None
        for source in sources[:: -(-len(sources) // _MAX_PROBED_FILE_COUNT)]:
            try:
                with open_recording(source, options) as recording:
                    names = recording.channel_names
                    headers.append((recording.sample_rate, recording.seconds, names))
            except InputError as error:
                first_failure = first_failure or f"{source}: {error}"
        if not headers:
            raise InputError(f"no recording can be read; the first is {first_failure}")
        sample_rates, durations, channel_names = zip(*headers, strict=True)
        if window_seconds is None:
            window_seconds = min(median_low(durations), DEFAULT_WINDOW_SECONDS)
        sample_rate = sorted(sample_rates)[len(sample_rates) // 10]
        return cls(
            sample_rate, float(window_seconds), options, mode(channel_names), computes_log_mel
        )

    @property
    def analyzer(self) -> ViewAnalyzer:
        return _get_analyzer(self.sample_rate, self.window_seconds)

    @property
    def mel_filterbank(self) -> Filterbank:
        """The paper's Mel bands, without the top tenth that resamplers attenuate."""
        sample_rate = min(self.sample_rate, PAPER_SAMPLE_RATE)
        return get_mel_filterbank(sample_rate, top_hz=get_max_frequency_hz(sample_rate))

    def extract_sources(
        self, sources: Sequence[Source], progress: ProgressCallback = ignore_progress
    ) -> Iterator[ExtractedWindow]:
        """Extract every window of `sources` in order, in parallel and in constant memory."""
        total = None if progress is ignore_progress else self._estimate_window_count(sources)
        extracted = map_source_batches(self._extract_serially, self._extract_in_threads, sources)
        return iter(progress(extracted, "Extracting features", total))

    def extract_window(self, window: Window | DecodeFailure) -> ExtractedWindow:
        """Return the measurements of `window`, or the reason that it is invalid."""
        return self.extract_windows([window])[0]

    def extract_windows(self, windows: Sequence[Window | DecodeFailure]) -> list[ExtractedWindow]:
        """`extract_window` for each window. Short windows are much faster in a batch."""
        checked = [self._check_window(window) for window in windows]
        valid = [each for each in checked if isinstance(each, _ValidWindow)]
        analyses = self._analyze_windows(valid)
        measurements = (
            self._measure_window(each, analyses[each]) if isinstance(each, _ValidWindow) else each
            for each in checked
        )
        return list(map(_create_extracted_window, windows, measurements, strict=True))

    def analyze_channels(self, window: Window) -> list[Analysis]:
        """Return the full analysis of each channel of a valid window."""
        valid = self._check_window(window)
        assert isinstance(valid, _ValidWindow)
        return self._analyze_windows([valid])[valid]

    def _read_batches(
        self, sources: Sequence[Source]
    ) -> Iterator[Sequence[Window | DecodeFailure]]:
        windows = read_windows(sources, seconds=self.window_seconds, options=self.read_options)
        sample_count = self.window_seconds * self.sample_rate * len(self.channel_names)
        batch_size = min(max(int(_BATCH_SAMPLE_COUNT / sample_count), 1), _MAX_BATCH_SIZE)
        return batched(windows, batch_size, strict=False)

    def _extract_serially(self, sources: Sequence[Source]) -> list[ExtractedWindow]:
        return [*self.extract_windows(batch) for batch in self._read_batches(sources)]

    def _extract_in_threads(self, sources: Sequence[Source]) -> Iterator[ExtractedWindow]:
        batches = map_in_threads(self.extract_windows, self._read_batches(sources))
        return chain.from_iterable(batches)

    def _check_window(self, window: Window | DecodeFailure) -> _ValidWindow | InvalidWindow:
        if isinstance(window, DecodeFailure):
            return InvalidWindow(window.reason)
        if invalid := self._validate_window(window):
            return invalid
        signal = check_sensor(window, self.window_seconds)
        if isinstance(signal, SensorFault):
            return InvalidWindow(signal.reason, signal.is_silent)
        channels = [resample(row, window.sample_rate, self.sample_rate) for row in signal.samples]
        return _ValidWindow(window, signal, channels)

    def _analyze_windows(
        self, windows: Sequence[_ValidWindow]
    ) -> dict[_ValidWindow, list[Analysis]]:
        """Return the analysis of each channel. Signals of equal length are analyzed together."""
        analyses: dict[_ValidWindow, list[Analysis]] = {window: [] for window in windows}
        for length, group in groupby(windows, lambda window: len(window.channels[0])):
            signals = [(window, channel) for window in group for channel in window.channels]
            for batch in batched(signals, max(_BATCH_SAMPLE_COUNT // length, 1), strict=False):
                owners, channels = zip(*batch, strict=True)
                lead_seconds = [window.signal.lead_seconds for window in owners]
                results = self.analyzer.analyze_batch(np.array(channels), lead_seconds)
                for window, analysis in zip(owners, results, strict=True):
                    analyses[window].append(analysis)
        return analyses

    def _validate_window(self, window: Window) -> InvalidWindow | None:
        seconds, max_hz = window.end - window.start, get_max_frequency_hz(self.sample_rate)
        if seconds < _MIN_DURATION_FRACTION * self.window_seconds - 1e-4:
            return InvalidWindow(f"lasts {seconds:.2f} s; record {self.window_seconds:g} s or more")
        if not covers_bandwidth(window.sample_rate, max_hz):
            return InvalidWindow(
                f"its sample rate of {window.sample_rate} Hz is too low for bands up to "
                f"{max_hz:.0f} Hz; record at {self.sample_rate} Hz"
            )
        if len(window.samples) != len(self.channel_names):
            return InvalidWindow(
                f"expected {len(self.channel_names)} channels, got {len(window.samples)}"
            )
        if not max(window.samples.max(), -window.samples.min()) < _MAX_AMPLITUDE:
            return InvalidWindow("holds NaN, infinite or huge samples; export it again")
        return None

    def _measure_window(
        self, valid: _ValidWindow, analyses: Sequence[Analysis]
    ) -> WindowMeasurements:
        window, signal, channels = valid.window, valid.signal, valid.channels
        views, transient = join_channels(analyses)
        excluded = slice(
            round((transient.start - signal.lead_seconds) * window.sample_rate),
            round((transient.end - signal.lead_seconds) * window.sample_rate),
        )
        clippable = list(signal.samples) if window.has_full_scale else []
        segment_powers = reduce(np.add, map(_compute_segment_powers, channels)) / len(channels)
        return WindowMeasurements(
            features=WindowFeatures(views, self._compute_log_mel(channels)),
            transient=transient,
            modulation_peaks_hz=np.array([analysis.modulation_peaks_hz for analysis in analyses]),
            level_db=10 * math.log10(float(segment_powers.sum()) / SEGMENT_COUNT + 1e-35),
            segment_levels_db=convert_power_to_db(segment_powers, 1e-35),
            clipped_fraction=max(
                (compute_clipped_fraction(channel, excluded) for channel in clippable), default=0
            ),
            lossy_encoding=window.lossy_encoding,
            fingerprint=zlib.crc32(window.samples[:, ::31].tobytes()),
            correction=signal.correction,
        )

    def _compute_log_mel(self, channels: Sequence[FloatArray]) -> FloatArray | None:
        """Stack the channels' bands. A short window is tiled, since nnCP has a fixed length."""
        if not self.computes_log_mel:
            return None
        filterbank = self.mel_filterbank
        size = round(self.window_seconds * filterbank.sample_rate)
        resampled = (resample(row, self.sample_rate, filterbank.sample_rate) for row in channels)
        spectrogram = np.vstack([compute_log_mel(row[:size], filterbank) for row in resampled])
        missing_count = 1 + size // (filterbank.fft_size // 2) - spectrogram.shape[1]
        return np.pad(spectrogram, [(0, 0), (0, missing_count)], "wrap")

    def _estimate_window_count(self, sources: Sequence[Source]) -> int:
        probed, count = sources[:: -(-len(sources) // 20)], 0.0
        for source in probed:
            with suppress(InputError), open_recording(source, self.read_options) as recording:
                count += np.ceil(recording.seconds / self.window_seconds - 1e-3)
        return round(count * len(sources) / len(probed))


def _create_extracted_window(
    window: Window | DecodeFailure, measurements: WindowMeasurements | InvalidWindow
) -> ExtractedWindow:
    if isinstance(window, DecodeFailure):
        return ExtractedWindow(window.file, window.start, window.start, False, measurements)
    return ExtractedWindow(
        window.file, window.start, window.end, window.overlaps, measurements, window.recorded_at
    )


def _compute_segment_powers(samples: FloatArray) -> FloatArray:
    segments = samples[: len(samples) // SEGMENT_COUNT * SEGMENT_COUNT].reshape(SEGMENT_COUNT, -1)
    powers: FloatArray = np.vecdot(segments, segments) / segments.shape[1]
    return powers
