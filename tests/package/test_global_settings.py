"""An application would notice none of what mmsearch does to its process."""

import shutil
import subprocess
import sys

# The application has imported the same libraries: what they do on import is their own affair.
APPLICATION = """
import gc, io, logging, os, random, signal, sys, warnings
import alembic.command, faiss, huggingface_hub, numpy, pandas, pillow_heif, sentencepiece, torch
from PIL import Image, ImageFile, PngImagePlugin
Image.init()

def settings():
    ours = logging.getLogger("mmsearch")
    return {
        "torch": (
            torch.get_num_threads(), torch.is_grad_enabled(), torch.is_inference_mode_enabled(),
            torch.get_default_dtype(), torch.get_float32_matmul_precision(),
            torch.backends.mkldnn.enabled, torch.backends.cudnn.benchmark,
            torch.are_deterministic_algorithms_enabled(),
        ),
        "faiss": faiss.omp_get_max_threads(),
        "torch's seed": torch.get_rng_state().tolist(),
        "other seeds": (numpy.random.get_state()[1].tolist(), random.getstate()),
        "numpy": numpy.geterr(),
        "Pillow": (
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK,
            dict(Image.OPEN), dict(Image.EXTENSION),
        ),
        "logging": (logging.root.level, list(logging.root.handlers), ours.level, ours.propagate),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "process": (dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT), sys.excepthook),
        "collector": (gc.isenabled(), gc.get_threshold()),
    }

pillow_heif.from_bytes("RGB", (64, 64), bytes(64 * 64 * 3)).save("photos/a.heic")
before = settings()

import mmsearch
with mmsearch.Collection("index") as photos:
    assert photos.add("photos").added == 3
    photos.warm_up()
    hits = photos.search("a cat")
    hits._repr_html_(), hits.to_pandas(), photos.duplicates()
    photos.explain("a cat", hits[0])._repr_html_()
    mmsearch.load_model().caption(hits[0].path)

changed = {name: (before[name], now) for name, now in settings().items() if now != before[name]}
assert not changed, changed
"""


def test_no_global_setting_changes_and_nothing_is_printed(sample_photos, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(sample_photos["cat"], tmp_path / "photos")
    (tmp_path / "photos" / "cut.jpg").write_bytes(sample_photos["rocket"].read_bytes()[:-500])
    (tmp_path / "photos" / "broken.jpg").write_text("not a photo")
    command = [sys.executable, "-c", APPLICATION]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_importing_mmsearch_imports_nothing_heavy():
    script = "import sys, mmsearch; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "faiss", "pandas", "numpy", "PIL", "sqlalchemy"} & set(modules)
