"""Kills, full disks, cut files and rival jobs. Each ends in the right result, or in a message that names the cause."""

import multiprocessing
import os
import resource
import shutil
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hand_data import write_icvl

import cli
from posecore.training.checkpoints import load_tensors
from support import ROOT, linux_only, refusal, run_json, start, wait_for

pytestmark = linux_only
TINY = "--channels 8 --batch-size 16 --precision fp32 --processes 1 --checkpoint-seconds 0"


@pytest.fixture(scope="module")
def forks():
    """Processes that have PyTorch loaded already, so that a kill falls in the work and not in an import."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["cli", "tyro", "capsnet.commands.train", "handpose.data.preparation", "torch._dynamo"]
    )
    return context


def contents(folder):
    """Everything that is a result. Logs hold times, and archives dates."""

    def read(path):
        if path.suffix != ".npz":
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return [archive.read(name) for name in archive.namelist()]

    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not path.name.endswith((".lock", ".jsonl", ".posewright"))
    ]
    return {path.relative_to(folder): read(path) for path in paths}


def job_of(kind, data):
    if kind == "preprocessing":
        from handpose.data.preparation import prepare

        write_icvl(Path("icvl"))
        return prepare, Path("icvl"), Path("datasets")
    line = {
        "rendering": "render --model bracket --count 4000 --layers mask --out out",
        "export": f"export --data {data} --format png --out out --overwrite",
        "training": f"train-capsnet --data {data} --out out --epochs 1 {TINY}",
    }[kind]
    return cli.main, line.split(), Path("out")


@pytest.mark.parametrize(
    ("kind", "kills"), [("rendering", 14), ("preprocessing", 12), ("export", 12), ("training", 14)]
)
def test_kills_at_random_moments_change_nothing(kind, kills, forks, bracket_data):
    function, argument, out = job_of(kind, bracket_data.folder)

    def finishes_within(seconds):
        process = forks.Process(target=function, args=(argument,))
        process.start()
        started = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        assert process.exitcode <= 0
        return process.exitcode == 0 and time.monotonic() - started

    whole, random = finishes_within(200), np.random.default_rng(0)
    wanted = contents(out)
    assert wanted
    while kills:
        shutil.rmtree(out)
        for _ in range(min(kills, 7)):
            if finishes_within(whole * random.random()):
                whole *= 0.9
                break
            kills -= 1
        assert finishes_within(200)
        assert contents(out) == wanted


@pytest.mark.parametrize("form", ["npz", "idx", "bop"])
def test_a_full_disk_keeps_the_earlier_export(form, bracket_data, tmp_path, capsys):
    job = "export", "--data", bracket_data.folder, "--format", form, "--overwrite"
    run_json(capsys, *job[:4], form.replace("bop", "idx"), "--out", "exports/kept")
    before = contents(tmp_path / "exports")
    limit = resource.RLIMIT_FSIZE, (20_000, 20_000)
    process = start(*job, "--out", "exports/kept", preexec_fn=lambda: resource.setrlimit(*limit))
    _, errors = process.communicate()
    assert process.returncode == 2
    assert errors.splitlines()[-1].startswith("error: The disk is full")
    assert contents(tmp_path / "exports") == before


def test_any_file_that_is_cut_short_is_named_or_not_needed(capsys):
    shutil.unpack_archive(ROOT / "tests/fixtures/data-1-run-2.zip", "whole")
    run_json(capsys, "export", "--data", "whole/objects", "--format", "png", "--out", "png")
    picture = min(Path("png").rglob("*.png"), key=lambda path: "image" not in str(path))
    resume = "--channels 8 --batch-size 4 --epochs 10 --precision fp32"
    jobs = {
        "objects": [
            "export --data cut/objects --format npz --overwrite",
            "train-capsnet --data cut/objects --out cut/default " + resume,
        ],
        "deep": [f"predict --run cut/deep {picture} --refine", "inspect cut/deep"],
        "unfinished": ["train-capsnet --data cut/objects --out cut/unfinished " + resume],
    }
    refused = set()
    for name, lines in jobs.items():
        for path in sorted(path for path in Path("whole", name).rglob("*") if path.is_file()):
            shutil.rmtree("cut", ignore_errors=True)
            cut = shutil.copytree("whole", Path("cut")) / path.relative_to("whole")
            os.truncate(cut, cut.stat().st_size * 2 // 3)
            for line in lines:
                capsys.readouterr()
                if status := cli.main(line.split()):
                    assert status == 2
                    assert f"{cut.name} is damaged" in capsys.readouterr().err
                    refused.add(cut.name)
    assert refused >= {
        "manifest.json",
        "image.npy",
        "run.json",
        "weights.safetensors",
        "checkpoint.safetensors",
        "0.mesh.npz",
    }


@pytest.mark.parametrize("kind", ["render", "train-capsnet"])
def test_a_second_job_is_turned_away_and_the_first_goes_on(kind, bracket_data, tmp_path, capsys):
    if kind == "render":
        job, sign = [kind, "--model", "bracket", "--count", 3_000_000, "--workers", 1], "*.unfinished/progress.json"
    else:
        job, sign = [kind, "--data", bracket_data.folder, "--epochs", 999, *TINY.split()], "checkpoint.safetensors"
    first = start(*job, "--out", "out")
    try:
        wait_for(lambda: any((tmp_path / "out").glob(sign)), first)
        for flags in ([], ["--overwrite", "--seed", 1]):
            assert "Another job" in refusal(capsys, *job, "--out", "out", *flags)
        path = next((tmp_path / "out").glob(sign))
        written = path.stat().st_mtime_ns
        wait_for(lambda: path.stat().st_mtime_ns != written, first)
    finally:
        first.kill()
        first.communicate()
    if kind != "render":
        assert load_tensors(path)[1]["step"] >= 50
