"""Run MOODS in a separate environment with two processes. Tabulating matches is untimed."""

import multiprocessing
import sys
import time

import MOODS.scan
import MOODS.tools
import numpy as np

inputs = np.load(sys.argv[1])
bases, p = inputs["bases"], float(inputs["p"])
forward = [item.T.tolist() for item in np.split(inputs["scores"], inputs["widths"].cumsum()[:-1])]

start = time.process_time()
background = MOODS.tools.flat_bg(4)
thresholds = [MOODS.tools.threshold_from_p(item, background, p) for item in forward]
scanner = MOODS.scan.Scanner(7)
reverse = [MOODS.tools.reverse_complement(item) for item in forward]
scanner.set_motifs(forward + reverse, background, thresholds * 2)
setup_seconds = time.process_time() - start


def scan_peaks(peaks):
    joined = "N".join(item.tobytes().decode() for item in np.frombuffer(b"ACGT", np.uint8)[peaks])
    start = time.process_time()
    matches = scanner.scan(joined)
    seconds = time.process_time() - start
    hits = np.zeros((len(peaks), len(forward)), bool)
    for number, item in enumerate(matches):
        hits[[match.pos // (peaks.shape[1] + 1) for match in item], number % len(forward)] = True
    return seconds, hits


with multiprocessing.get_context("fork").Pool(2) as pool:
    seconds, hits = zip(*pool.map(scan_peaks, np.array_split(bases, 20)), strict=True)
np.save(sys.argv[2], np.vstack(hits))
print(
    f"{setup_seconds + sum(seconds):.1f} CPU s, of which {setup_seconds:.1f} s prepare the motifs"
)
