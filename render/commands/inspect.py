"""The `inspect` command."""

from pathlib import Path

import numpy as np

from posecore.data.manifest import MANIFEST, ObjectManifest, read_manifest
from posecore.data.shard_folders import missing_shards
from posecore.data.store import Store
from posecore.errors import explained_os_errors, require
from posecore.io.files import Json, read_json
from posecore.io.stored_json import to_json
from posecore.runs import DESCRIPTION, SCORES, Run
from render.config import InspectConfig


@explained_os_errors()
def inspect(config: InspectConfig) -> Json:
    path = Path(config.path)
    if (path / MANIFEST).exists():
        return _data_set(path)
    if (path / DESCRIPTION).exists():
        return _run(Run(path))
    require(not path.is_dir(), f"The folder {path} is neither a data set nor a run. For a mesh, give its file.")
    return _mesh(path)


def _mesh(name: Path) -> Json:
    from render.meshes.loading import find_models, load_mesh
    from render.meshes.topology import orient, weld
    from render.models.symmetry_search import find_symmetry

    (path,) = find_models([name])
    mesh = load_mesh(path)
    symmetry = find_symmetry(mesh)
    return {
        "file": str(path),
        "faces": len(mesh.faces),
        "vertices": len(mesh.vertices),
        "surface_area": float(mesh.face_areas.sum()),
        "size": np.ptp(mesh.vertices, axis=0).tolist(),
        "centre": mesh.ball[0].tolist(),
        "radius": mesh.ball[1],
        "unit_mm": mesh.unit_mm,
        "closed": bool(orient(*weld(mesh.unit_vertices, mesh.faces)).closed.all()),
        "coloured": mesh.colours is not None,
        "textures": [f"{texture.shape[1]}x{texture.shape[0]}" for texture in mesh.textures],
        "missing": mesh.missing,
        "symmetry": {"summary": str(symmetry), **to_json(symmetry)},
    }


def _data_set(folder: Path) -> Json:
    manifest = read_manifest(folder)
    missing = missing_shards(folder, manifest)
    if not missing:
        Store(folder)  # Opening it finds damaged arrays.
    models = manifest.models if isinstance(manifest, ObjectManifest) else ()
    return {
        "kind": manifest.KIND,
        "finished": not missing,
        "missing_shards": missing,
        **manifest.splits,
        "fields": {name: f"{field.dtype} {field.shape}" for name, field in manifest.fields.items()},
        "models": {
            model.name: {"faces": model.faces, **to_json(model.drawing), "symmetry": str(model.symmetry)}
            for model in models
        },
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
