"""A model's settings and warnings, for `fit`, `info`, the monitor and the report."""

import numpy as np

from oddhum.audio.resample import get_max_frequency_hz
from oddhum.model.model import Model
from oddhum.support.text import format_count

_RECORD_MORE = "Record more conditions: other days, loads and speeds."
_SMALL_WINDOW_COUNT = 30
_MAX_CLIPPED_FRACTION = 0.001


def summarize_model(model: Model) -> dict[str, str | float | int | bool | None]:
    """Return the settings and the calibration as JSON values."""
    calibration, reference_set = model.calibration, model.reference_set
    channel = model.extractor.read_options.channel
    return {
        "method": model.method,
        "rank": model.rank,
        "seed": model.seed,
        "sample_rate": model.extractor.sample_rate,
        "top_hz": get_max_frequency_hz(model.extractor.sample_rate),
        "channel": int(channel) if channel.isdecimal() else channel,
        "window_seconds": model.extractor.window_seconds,
        "healthy_windows": len(reference_set),
        "suspect_windows": len(model.suspect_set),
        "stopped_windows": len(model.stopped_set),
        "runs": model.run_count,
        "level_dbfs": round(float(np.median(reference_set.levels_db)), 1),
        "clipped_share": round(float(reference_set.clipped_fractions.max()), 4),
        "calibration_windows": len(calibration.healthy_scores),
        "false_alarm_rate": calibration.false_alarm_rate,
        "lowest_supported_rate": calibration.supported_rate,
        "unfamiliar_threshold": calibration.threshold,
        "anomaly_threshold": calibration.threshold,
        "anomaly_change_db": calibration.anomaly_change_db,
        "drift_db": calibration.drift_db,
        "shaft_rpm": model.kinematics.shaft_rpm if model.kinematics else None,
        "status": "provisional" if model.provisional else "established",
    }


def get_model_warnings(model: Model) -> list[str]:
    """Return the limits of the training data, each with its remedy."""
    calibration, reference_set, warnings = model.calibration, model.reference_set, []
    if calibration.false_alarm_rate < calibration.supported_rate:
        warnings.append(
            f"{format_count(len(calibration.healthy_scores), 'held-out window')} can support a "
            f"false-alarm rate of {calibration.supported_rate:.1%} or more. The threshold for "
            f"{100 * calibration.false_alarm_rate:.2g}% comes from a fit of their tail."
        )
    if len(reference_set) < _SMALL_WINDOW_COUNT:
        warnings.append(
            f"With only {len(reference_set)} healthy windows the threshold is cautious, and faint "
            "faults will be missed. Record 100 or more."
        )
    if model.provisional:
        warnings.append(
            f"The model is provisional: it has learned one short run, and no drift. {_RECORD_MORE}"
        )
    if (clipped_fraction := reference_set.clipped_fractions.max()) > _MAX_CLIPPED_FRACTION:
        warnings.append(
            f"Up to {clipped_fraction:.1%} of a healthy window is clipped, which hides "
            "impacts. Lower the gain and record again."
        )
    return warnings
