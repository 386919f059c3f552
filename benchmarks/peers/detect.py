"""Fit pyod's audio detector on one directory, and report its scores of another.

detect.py TRAIN_DIRECTORY TEST_DIRECTORY
"""

import json
import sys
from pathlib import Path

from pyod.models.embedding import EmbeddingOD

train_files, test_files = (sorted(map(str, Path(name).iterdir())) for name in sys.argv[1:])
scores = EmbeddingOD.for_audio().fit(train_files).decision_function(test_files)
print(json.dumps({"scores": scores.tolist()}))
