"""The time that scikit-learn's NMF needs to reach an error. Checking the error is not timed.

nmf_scikit_learn.py FILE RANK TARGET_ERROR TIMEOUT_SECONDS
"""

import json
import sys
import time
import warnings

import numpy as np
from decompose import compute_relative_error
from sklearn.decomposition import non_negative_factorization

ITERATIONS_BETWEEN_CHECKS = 10


def main(path, rank, target_error, timeout_seconds):
    warnings.simplefilter("ignore")
    data = np.load(path)
    loadings = motifs = None
    seconds, error = 0.0, 1.0
    while error > float(target_error) and seconds < float(timeout_seconds):
        start = time.perf_counter()
        loadings, motifs, _ = non_negative_factorization(
            data.T,
            loadings,
            motifs,
            int(rank),
            init=None if motifs is None else "custom",
            tol=0,
            max_iter=ITERATIONS_BETWEEN_CHECKS,
            random_state=0,
        )
        seconds += time.perf_counter() - start
        error = compute_relative_error(data, [motifs.T, loadings])
    print(json.dumps({"seconds": seconds, "error": error}))


if __name__ == "__main__":
    main(*sys.argv[1:])
