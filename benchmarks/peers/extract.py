"""Time oddhum's feature extraction of a directory.

extract.py DIRECTORY
"""

import json
import sys
import time

from oddhum.audio.options import ReadOptions
from oddhum.audio.sources import find_sources
from oddhum.features.extractor import FeatureExtractor

sources = find_sources(sys.argv[1])
extractor = FeatureExtractor.infer_from_sources(sources, ReadOptions())
start = time.perf_counter()
windows = list(extractor.extract_sources(sources))
print(json.dumps({"seconds": time.perf_counter() - start}))
