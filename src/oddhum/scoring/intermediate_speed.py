"""Recognition of a speed between two healthy speeds, which is unfamiliar but not a fault."""

import numpy as np

from oddhum.features.views import Views
from oddhum.scoring.effect_size import compute_change_db
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.types import FloatArray

_LOG_RATIOS = np.arange(-24, 25) * 0.0125
_MIN_LOG_RATIO = 0.03
_MAX_VARIANCE_RATIO = 0.6
_LEVEL_TOLERANCE_DB = 1.0
_NEIGHBOR_COUNT = 3


def compute_speed_residual_db(
    views: Views, healthy: ReferenceSet, centers_hz: FloatArray
) -> FloatArray | None:
    """Return the steady residual after correcting for an intermediate speed, if there is one.

    A change of speed scales the frequency axis. The window is between two speeds if it fits a
    slower, quieter mode and a faster, louder one, and one of them far better than any mode at
    its own speed.

    Args:
        centers_hz: The band frequencies of one channel of the steady view.

    Returns:
        The larger of the residuals to the two modes, in the bands of the impacts view, or None.
    """
    channels_db = views["steady"][0].reshape(-1, len(centers_hz))
    frequencies_hz = np.exp(_LOG_RATIOS)[:, None] * centers_hz
    scaled_db = np.hstack([np.interp(frequencies_hz, centers_hz, row) for row in channels_db])
    weights = np.tile(frequencies_hz <= centers_hz[-1], len(channels_db)).astype(float)
    weights /= weights.sum(axis=1, keepdims=True)

    # The weighted mean and variance of each difference, shape (ratio_count, window_count).
    healthy_db = healthy.views["steady"][:, 0].T.astype(float)
    weighted_db = weights * scaled_db
    gains_db = weighted_db.sum(axis=1, keepdims=True) - weights @ healthy_db
    variances = np.vecdot(weighted_db, scaled_db)[:, None] - 2 * weighted_db @ healthy_db
    variances += weights @ healthy_db**2 - gains_db**2

    sides = []
    for sign in 1, -1:
        is_allowed = sign * _LOG_RATIOS[:, None] >= _MIN_LOG_RATIO
        sides.append(
            np.where(is_allowed & (sign * gains_db > -_LEVEL_TOLERANCE_DB), variances, np.inf)
        )
    unscaled_variance = variances[np.abs(_LOG_RATIOS) < _MIN_LOG_RATIO].min()
    better, worse = sorted(side.min() for side in sides)
    if better > _MAX_VARIANCE_RATIO * unscaled_variance or worse > unscaled_variance:
        return None

    residuals_db: list[FloatArray] = []
    for side in sides:
        ratio = side.min(axis=1).argmin()
        nearest = side[ratio].argsort()[:_NEIGHBOR_COUNT]
        differences_db = (
            scaled_db[ratio, :, None] - healthy_db[:, nearest] - gains_db[ratio, nearest]
        )
        residual_db = np.median(differences_db, axis=1) * (weights[ratio] > 0)
        residuals_db.append(residual_db.reshape(views["impacts"].shape[-1], -1).mean(axis=1))
    return max(residuals_db, key=compute_change_db)
