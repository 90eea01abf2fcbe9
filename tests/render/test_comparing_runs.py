import shutil

from render import InspectConfig, inspect
from support import ROOT, refusal, run_json


def test_several_runs_are_put_side_by_side(capsys):
    shutil.unpack_archive(ROOT / "tests/fixtures/data-1-run-2.zip")
    names = ["default", "cnn", "unfinished"]
    single = [run_json(capsys, "inspect", name) for name in names]
    assert inspect(InspectConfig("cnn")) == inspect(InspectConfig(path="cnn")) == single[1]
    compared = run_json(capsys, "inspect", *names)
    assert (compared["runs"], compared["finished"], compared["same_data"]) == (names, [True, True, False], True)
    assert compared["settings"]["architecture.body"] == ["paper", "cnn", "paper"]
    assert "seed" not in compared["settings"]
    errors = [each["scores"]["rotation_median_deg"] for each in single[:2]]
    assert compared["scores"]["rotation_median_deg"] == [*errors, None]

    mixed = run_json(capsys, "inspect", "default", "hand")
    assert (mixed["same_data"], mixed["scores"]["mean_error_mm"][0]) == (False, None)
    assert min(mixed["seconds"]) > 0
    assert "objects is not a run" in refusal(capsys, "inspect", "default", "objects")
