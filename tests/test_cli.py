import shutil
import subprocess
import sys
import zipfile

import pytest

import cli
from support import ROOT, refusal, run_json


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_help_loads_no_numerical_library(name):
    script = (
        f"import sys, cli\ntry: cli.main([{name!r}, '--help'])\n"
        "except SystemExit: print('loaded:', [m for m in ('numpy', 'torch') if m in sys.modules])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert f"posewright {name}" in printed
    assert printed.endswith("loaded: []\n")


def test_mistakes_end_with_status_2(capsys):
    assert "Choose from" in refusal(capsys, "trian")
    assert "not a run" in refusal(capsys, "evaluate", "--run", "nowhere")
    assert "not a data set" in refusal(capsys, "train-capsnet", "--data", "nowhere")
    with pytest.raises(SystemExit, match="2"):
        cli.main(["render", "--count", "many"])


def test_doctor_names_what_is_in_use(capsys):
    report = run_json(capsys, "doctor")
    assert report["opengl"]["backend"] in ("egl", "glfw")
    assert report["problems"] == []


def test_inspect_describes_a_data_set(bracket_data, capsys):
    facts = run_json(capsys, "inspect", bracket_data.folder)
    assert (facts["finished"], facts["train"], facts["models"]["bracket"]["symmetry"]) == (True, 1200, "none")


def test_the_wheel_does_the_main_job_outside_the_checkout(tmp_path):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs", "datasets", "exports")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=left_out)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("posewright-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    tops = {path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"}
    assert tops == {"cli.py", "capsnet", "handpose", "objectpose", "posecore", "posewright_assets", "render"}

    script = (
        "import sys; sys.meta_path = [f for f in sys.meta_path if 'editable' not in repr(f).lower()]\n"
        "sys.path.insert(0, 'site'); import cli\n"
        "for line in ('render --model bunny --count 70', 'train-capsnet --epochs 1 --channels 8',"
        "'reconstruct --run runs/bunny', 'predict --run bracket datasets/bunny/contact-sheet.png --box 0 0 80 80'):"
        " assert cli.main(line.split()) == 0"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "runs/bunny/turntable.gif").exists()
