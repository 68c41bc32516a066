import os
import subprocess
import sys


def test_the_whole_gpu_check_runs_on_a_cpu_without_any_model_file(tmp_path, pytestconfig):
    report = tmp_path / "report.md"
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--device=cpu", f"--out={report}"]
    command += ["--photos=12", "--vectors=21000", "--layers=1"]
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "MMSEARCH_ENCODER": ""}
    subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, check=True)
    passed, not_checked = report.read_text().split("## Not checked")
    assert passed.count("| passed |") == 16
    assert "random weights" in not_checked and "Any GPU" in not_checked
