"""What the benchmarks share: where outside files are, and running a command under a clock."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from posecore.runs import Stage

ROOT = Path(__file__).parents[1]


def _folder(variable: str, what: str) -> Path:
    if not os.environ.get(variable):
        print(f"Skipped: set {variable} to the folder of {what}.")
        raise SystemExit
    return Path(os.environ[variable]).absolute()


def outside_data() -> Path:
    return _folder("POSEWRIGHT_TEST_DATA", "outside test files")


def baseline(script: str, *arguments: object, python: Path | str = sys.executable) -> float:
    """The rate that a baseline script prints."""
    path = _folder("POSEWRIGHT_BASELINES", "baseline scripts") / script
    return float(subprocess.check_output([python, path, *map(str, arguments)], text=True))


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mb: float
    """The most memory that any one of the command's processes held."""
    result: Any
    cpu_seconds: float
    """Of all its processes."""


def posewright(*arguments: object) -> Measured:
    """Run a whole command, start-up included."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        command = [sys.executable, str(ROOT / "cli.py"), *map(str, arguments), "--json"]
        process = subprocess.Popen(command, stdout=output, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        output.seek(0)
        messages.seek(0)
        if status:
            raise SystemExit(messages.read())
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Measured(seconds, peak_mb, json.load(output), usage.ru_utime + usage.ru_stime)


def training_rate(folder: Path) -> float:
    """The median of the logged rates. The first includes warming up, so it is left out if there are more."""
    rates = [row["samples_per_second"] for row in Stage(folder).metrics() if row["split"] == "train"]
    return statistics.median(rates[1:] or rates)


def training_minutes(folder: Path) -> float:
    return Stage(folder).metrics()[-1]["seconds"] / 60


def print_row(*cells: object, header: bool = False) -> None:
    if header:
        print()
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if header:
        print("|" + "---|" * len(cells), flush=True)
