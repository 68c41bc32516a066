import subprocess
import sys

WORKER_DIES_WITH_THE_LOCK = """
import multiprocessing, os
from mmsearch.runtime.progress import progress_bar

bar = progress_bar("Working", total=1, unit="photo")
if not os.fork():
    bar.get_lock().acquire()
    os._exit(0)
os.wait()
progress_bar("Working", total=1, unit="photo").close()
multiprocessing.set_start_method("spawn")  # still the application's to choose
"""


def test_a_forked_worker_that_dies_in_a_progress_bar_hangs_nobody():
    subprocess.run([sys.executable, "-c", WORKER_DIES_WITH_THE_LOCK], check=True, timeout=60)
