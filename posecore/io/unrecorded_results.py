"""Results that have no record: the scores that training leaves in a run, and those of releases up to 0.2.0.

Those releases left only the command's settings in the folder. What they wrote follows from these and from the JSON file
among the results.
"""

from pathlib import Path
from typing import Any

from posecore.errors import PosewrightError
from posecore.io.files import SCRATCH_PREFIX, Json, read_json
from posecore.io.own_files import Record, fingerprints

_PUBLISHED_JOINTS = {"nyu": 14, "icvl": 16, "msra": 21}


def _stored(path: Path, kind: type) -> Any:
    """The file's JSON, or an empty `kind` if it has none of that kind."""
    try:
        value = read_json(path)
    except (OSError, PosewrightError):
        return kind()
    return value if isinstance(value, kind) else kind()


def _scores(folder: Path) -> list[str]:
    scores = _stored(folder / "scores.json", dict)
    if "mssd_average_recall" in scores:
        return ["scores.json", "overlays.png", *(path.name for path in folder.glob("posewright_*-*.csv"))]
    if "class_accuracy" in scores:
        names = ["scores.json", "curves.png", "confusion.png"]
        if scores.get("rotation_median_deg") is not None:
            names.append("errors.png")
        return names
    if "per_joint_mm" in scores:
        names = ["scores.json", "errors.png"]
        if "hand_found_by" in scores:  # A run was scored, not a file of predictions.
            names.append("curves.png")
            if _is_scored_table(folder / "predictions.txt", scores):
                names.append("predictions.txt")
        return names
    return []


def _is_scored_table(path: Path, scores: Json) -> bool:
    """Whether the file has, to three decimals, u v d of each joint and frame that was scored."""
    if not path.is_file() or len(scores["per_joint_mm"]) not in _PUBLISHED_JOINTS.values():
        return False
    numbers = path.read_bytes().split()
    expected = 3 * len(scores["per_joint_mm"]) * scores.get("count", 0)
    return len(numbers) == expected and all(number[-4:-3] == b"." for number in numbers)


def _predictions(folder: Path, listing: str, settings: Json) -> list[str]:
    entries = [entry for entry in _stored(folder / listing, list) if isinstance(entry, dict) and "file" in entry]
    if not entries:
        return []
    overlays = [Path(str(entry["overlay"])).name for entry in entries if "overlay" in entry]
    names = [listing, *overlays]
    if listing == "joints.json" and len(overlays) > 1:
        names.append("animation.gif")
    if settings.get("fields"):
        for index, entry in enumerate(entries):
            if entry.get("joints_mm"):
                stem = Path(str(entry["file"])).stem
                names += [f"{stem}-fields.png", f"{index:05d}-{stem}-fields.png"]
    return names


def settings_path(folder: Path, command: str) -> Path:
    return folder / f"{SCRATCH_PREFIX}{command}"


def older_results(folder: Path) -> dict[str, Record]:
    """What a record would say, for each command that an older release ran in the folder."""
    records = {}
    for command in ("Predict", "PredictHand", "Evaluate", "EvaluateHand", "Reconstruct"):
        if settings := _stored(settings_path(folder, f"{command}Config"), dict):
            if command == "Reconstruct":
                names = ["reconstructions.png", "dimensions.png", "turntable.gif"]
            elif command.startswith("Evaluate"):
                names = _scores(folder)
            else:
                names = _predictions(folder, "poses.json" if command == "Predict" else "joints.json", settings)
            records[f"{command}Config"] = Record(settings, fingerprints(folder, names))
    return records


def training_results(folder: Path) -> list[str]:
    """If the folder is a run, the scores and charts that its training drew."""
    if not (folder / "run.json").is_file():
        return []
    # The charts are drawn first, so a kill may have left them without the scores.
    names = _scores(folder) or ["scores.json", "curves.png", "confusion.png", "errors.png"]
    return [name for name in names if (folder / name).is_file()]
