"""The `export` command, for a data set or a run."""

from capsnet.config import ExportConfig
from posecore.io.files import Json
from render import config as data_sets


def export(config: ExportConfig) -> Json:
    if config.format == "onnx":
        from capsnet.onnx_export import export_onnx

        return export_onnx(config)
    from render.commands.export import export_dataset

    assert config.data is not None
    return export_dataset(data_sets.ExportConfig(config.data, config.format, config.out, config.unit, config.overwrite))
