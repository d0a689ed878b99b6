import pytest
import torch

from leap_paper.chapters.smoothness.curvature import measure_curvature
from proofs.real_records import curvature_table, flat_share, smoothness_records


def test_l_is_the_larger_end_of_an_indefinite_spectrum():
    spectrum = torch.tensor([-5.0, -1, 0, 0, 2, 3], dtype=torch.float64)
    found = measure_curvature(lambda x: spectrum @ x**2 / 2, spectrum, 3, torch.Generator())
    assert (found.lowest, found.highest, found.L) == pytest.approx((-5, 3, 5))
    assert found.ranks == pytest.approx(-1 / 5)


def test_tiny_models_show_a_step_function_beside_a_smooth_one(monkeypatch, tmp_path):
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path))
    curvature, line = smoothness_records("smoke", recompute=True)
    assert curvature.path.is_relative_to(tmp_path) and line.path.is_relative_to(tmp_path)
    assert (curvature_table(curvature)["L"] > 0).all()
    assert flat_share(line.results["sandwich"]) > flat_share(line.results["smooth"]) == 0


def test_the_committed_records_say_what_the_chapter_says(monkeypatch):
    monkeypatch.setenv("LEAP_BUILDING_BOOK", "1")
    curvature, line = smoothness_records("laptop")
    table = curvature_table(curvature)
    assert (table["tr H / L"] < curvature.results["n"] / 100).all()
    assert (table["lowest eigenvalue"] < -table["L"] / 4).all()
    assert 0.5 < flat_share(line.results["sandwich"]) < 1
    assert not curvature.provenance["modified"] and not line.provenance["modified"]
