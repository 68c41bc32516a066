"""What the benchmark runs in a process of its own, with whichever mmsearch is on PYTHONPATH.

`load FOLDER` adds the pickled batches of vectors on standard input. `time FOLDER` searches for
each text of the pickled {name: (texts, k)} there, and prints the medians and the peak memory.
"""

import json
import pickle
import statistics
import sys
import time
from pathlib import Path

import mmsearch


def load(photos):
    while sys.stdin.buffer.peek(1):
        photos.add_vectors(pickle.load(sys.stdin.buffer))
    photos.warm_up()


def time_searches(photos):
    photos.warm_up()
    figures = {}
    for name, (texts, k) in pickle.load(sys.stdin.buffer).items():
        clocks = []
        for text in texts:
            start = time.perf_counter(), time.process_time()
            photos.search(text, k=k)
            clocks.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        figures[name] = [1000 * statistics.median(each) for each in zip(*clocks, strict=True)]
    [peak] = (each for each in Path("/proc/self/status").read_text().splitlines() if "HWM" in each)
    print(json.dumps([figures, int(peak.split()[1]) * 1024]))


if __name__ == "__main__":
    {"load": load, "time": time_searches}[sys.argv[1]](mmsearch.Collection(sys.argv[2]))
