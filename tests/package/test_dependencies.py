import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[2]


def test_the_list_without_cuda_is_the_projects_own_with_faiss_cpu():
    declared = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    expected = [line.partition(";")[0] for line in declared if not line.startswith("faiss-gpu")]
    listed = (PROJECT / "requirements-cpu.txt").read_text().splitlines()
    assert [line for line in listed if not line.startswith("#")] == expected
    assert all(">=" in line for line in expected)
