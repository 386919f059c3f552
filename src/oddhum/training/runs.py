"""Runs: groups of windows that sound alike.

They are found from the sound alone, so no threshold depends on file names, times or order.
"""

import numpy as np

from oddhum.features.views import Views
from oddhum.support.types import IntArray
from oddhum.training.outliers import compute_squared_distances

_MIN_RUN_WINDOW_COUNT = 3
_GAP_RATIO = 2.0


def find_runs(views: Views) -> list[IntArray]:
    """Return the window indices of each run, by single-linkage clustering of the finest spectra.

    Runs are separated by more than twice the median edge of the minimum spanning tree.
    """
    spectra_db = views.get("tones", views["steady"])
    squared = compute_squared_distances(spectra_db, spectra_db)
    # Prim's algorithm visits every cluster without interruption, so its long edges delimit them.
    order, edges = np.zeros(len(squared), int), np.zeros(len(squared))
    frontier = np.full(len(squared), np.inf, np.float32)
    for step in range(1, len(squared)):
        visited = order[step - 1]
        squared[:, visited] = frontier[visited] = np.inf
        np.minimum(frontier, squared[visited], out=frontier)
        order[step] = frontier.argmin()
        edges[step] = frontier[order[step]]
    clusters = np.split(order, np.flatnonzero(edges > _GAP_RATIO**2 * np.median(edges[1:])))
    return [np.sort(cluster) for cluster in clusters if len(cluster) >= _MIN_RUN_WINDOW_COUNT]
