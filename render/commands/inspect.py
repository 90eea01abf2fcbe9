"""The `inspect` command."""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path

import numpy as np

from posecore.data.manifest import MANIFEST, Manifest, ObjectManifest, SceneManifest, read_manifest
from posecore.data.shard_folders import missing_shards
from posecore.data.store import Store
from posecore.errors import explained_os_errors, require
from posecore.io.console import say
from posecore.io.files import Json, read_json
from posecore.io.stored_json import to_json
from posecore.runs import DESCRIPTION, SCORES, Run
from render.config import InspectConfig


@explained_os_errors()
def inspect(config: InspectConfig) -> Json:
    if len(config.path) > 1:
        return _comparison(config.path)
    (path,) = config.path
    if (path / MANIFEST).exists():
        return _data_set(path)
    if (path / DESCRIPTION).exists():
        return _run(Run(path))
    require(not path.is_dir(), f"The folder {path} is neither a data set nor a run. For a mesh, give its file.")
    return _mesh(path)


def _mesh(name: Path) -> Json:
    from render.meshes.loading import find_models, load_mesh
    from render.meshes.topology import orient, weld
    from render.models.symmetry_features import search_symmetry

    (path,) = find_models([name])
    mesh = load_mesh(path)
    finding = search_symmetry(mesh)
    symmetry = finding.symmetry
    if finding.remark:
        say(f"{path.name} {finding.remark}")
    return {
        "file": str(path),
        "faces": len(mesh.faces),
        "vertices": len(mesh.vertices),
        "surface_area": float(mesh.face_areas.sum()),
        "size": np.ptp(mesh.vertices, axis=0).tolist(),
        "centre": mesh.ball[0].tolist(),
        "radius": mesh.ball[1],
        "unit_mm": mesh.unit_mm,
        "up_axis": mesh.up_axis,
        "closed": bool(orient(*weld(mesh.unit_vertices, mesh.faces)).closed.all()),
        "coloured": mesh.colours is not None,
        "transparent": mesh.alpha_cutoff is not None,
        "textures": [f"{texture.shape[1]}x{texture.shape[0]}" for texture in mesh.textures],
        "missing": mesh.missing,
        "symmetry": {"summary": str(symmetry), **to_json(symmetry)},
    }


def _models(manifest: Manifest) -> Json:
    if isinstance(manifest, SceneManifest):
        return {
            model.name: {
                "faces": model.faces,
                "simplified_faces": [level.faces for level in model.levels],
                "diameter_mm": 2 * model.radius * model.unit_mm,
                "coloured": model.coloured,
                "symmetry": str(model.symmetry),
            }
            for model in manifest.models
        }
    models = manifest.models if isinstance(manifest, ObjectManifest) else ()
    return {
        model.name: {"faces": model.faces, **to_json(model.drawing), "symmetry": str(model.symmetry)}
        for model in models
    }


def _data_set(folder: Path) -> Json:
    manifest = read_manifest(folder)
    missing = missing_shards(folder, manifest)
    if not missing:
        Store(folder)  # Opening it finds damaged arrays.
    return {
        "kind": manifest.KIND,
        "finished": not missing,
        "missing_shards": missing,
        **manifest.splits,
        "fields": {name: f"{field.dtype} {field.shape}" for name, field in manifest.fields.items()},
        "models": _models(manifest),
        "settings": to_json(manifest.settings),
    }


def _run(run: Run) -> Json:
    last = (run.metrics() or [{}])[-1]
    return {
        "kind": run.kind,
        "finished": run.finished,
        **{key: last.get(key, 0) for key in ("step", "epoch", "seconds")},
        "data": run.data_places[-1],
        "settings": run.stored_settings,
        "scores": read_json(run.folder / SCORES) if (run.folder / SCORES).exists() else None,
    }


def _flattened(values: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _side_by_side(entries: list[Json]) -> dict[str, list[object]]:
    """Each key that any entry has, with every entry's value or None."""
    flat = [_flattened(entry) for entry in entries]
    keys = dict.fromkeys(key for each in flat for key in each)
    return {key: [each.get(key) for each in flat] for key in keys}


def _comparison(folders: Sequence[Path]) -> Json:
    """Each value is a list with an item for each run. Of the settings, only those that differ are given."""
    for folder in folders:
        require(
            (folder / DESCRIPTION).exists(), f"{folder} is not a run. Only runs are compared: give the rest singly."
        )
    runs = [Run(folder) for folder in folders]
    reports = [_run(run) for run in runs]
    settings = _side_by_side([report["settings"] for report in reports])
    scores = _side_by_side([report["scores"] or {} for report in reports])
    return {
        "runs": list(map(str, folders)),
        **{key: [report[key] for report in reports] for key in ("kind", "finished", "data")},
        "seconds": [sum(row["seconds"] for stage in run.stages() for row in stage.metrics()[-1:]) for run in runs],
        "same_data": len({run.manifest.identity for run in runs}) == 1,
        "settings": {key: values for key, values in settings.items() if any(each != values[0] for each in values)},
        "scores": {key: values for key, values in scores.items() if any(isinstance(each, Real) for each in values)},
    }
