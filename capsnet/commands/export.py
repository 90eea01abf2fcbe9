"""The `export` command, for a data set or a run."""

from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from capsnet.config import ExportConfig
from posecore.errors import require
from posecore.io.files import Json
from render import config as data_sets


def _is_exported_network(path: Path) -> bool:
    import onnx

    with suppress(Exception):  # The error for other files is protobuf's, which is no dependency of ours.
        outputs = onnx.load_model_from_string(path.read_bytes()).graph.output
        return {"lengths", "capsules"} <= {output.name for output in outputs}
    return False


def _onnx_path(config: ExportConfig) -> Path:
    """Where the network goes. A file that is there must be an earlier export."""
    assert config.run is not None
    name = f"{Path(config.run).resolve().name}.onnx"
    out = Path(config.out or Path("exports", name))
    if out.is_dir():
        out = out / name
    if out.exists() and find_spec("onnx"):  # Without the library, the export says how to get it.
        require(_is_exported_network(out), f"{out} already exists, and is not an export. Choose another --out.")
    return out


def export(config: ExportConfig) -> Json:
    if config.format == "onnx":
        from capsnet.onnx_export import export_onnx

        return export_onnx(replace(config, out=_onnx_path(config)))
    from render.commands.export import export_dataset

    assert config.data is not None
    return export_dataset(data_sets.ExportConfig(config.data, config.format, config.out, config.unit, config.overwrite))
