"""What a USD stage shows at its earliest time, through Pixar's library."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from pxr import Gf, Tf, Usd, UsdGeom, UsdSkel

from render.meshes.formats.usd.materials import TIME
from render.meshes.formats.usd.shapes import Shapes
from render.meshes.polygons import Parts, Polygons, UnreadableError, check_placement_count
from render.meshes.resources import Resources

_NOT_RENDERED = (UsdGeom.Tokens.guide, UsdGeom.Tokens.proxy)


def read_usd(data: bytes, resources: Resources) -> list[Polygons]:
    try:
        stage = Usd.Stage.Open(str(resources.model))
        if errors := stage.GetCompositionErrors():
            raise UnreadableError(f"a part of it is missing or broken ({_one_line(str(errors[0]))})")
        if UsdGeom.StageHasAuthoredMetersPerUnit(stage):
            resources.unit_mm = round(1000 * UsdGeom.GetStageMetersPerUnit(stage), 6) or None
        if stage.HasAuthoredMetadata("upAxis"):
            resources.up_axis = "z" if UsdGeom.GetStageUpAxis(stage) == UsdGeom.Tokens.z else "y"
        _pose_skins(stage)
        return _parts(stage, resources)
    except Tf.ErrorException as error:
        cause = getattr(error.args[0], "commentary", str(error))
        raise UnreadableError(f"it is malformed or cut short ({_one_line(cause)})") from error


def _one_line(message: str) -> str:
    return " ".join(message.split())[:300].rstrip(".")


def _pose_skins(stage: Any) -> None:
    """Move the points of skinned meshes to where their joints are, in memory only."""
    roots = [UsdSkel.Root(prim) for prim in stage.Traverse() if prim.IsA(UsdSkel.Root)]
    stage.SetEditTarget(stage.GetSessionLayer())
    start = stage.GetStartTimeCode()
    for root in roots:
        UsdSkel.BakeSkinning(root, Gf.Interval(start, start))


def _parts(stage: Any, resources: Resources) -> list[Polygons]:
    shape = cache(Shapes(resources).read)
    parts = Parts()
    for count, (prim, transform) in enumerate(_placed(stage.GetPseudoRoot(), np.eye(4))):
        check_placement_count(count)
        if prim.IsA(UsdGeom.Gprim) and (part := shape(prim)) is not None:
            parts.add(part.placed(transform))
    return parts


def _placed(prim: Any, parent: np.ndarray, is_prototype: bool = False) -> Iterator[tuple[Any, np.ndarray]]:
    """Every prim at and under `prim` that is rendered, with its transform to the stage's frame."""
    if imageable := UsdGeom.Imageable(prim):
        is_invisible = imageable.GetVisibilityAttr().Get(TIME) == UsdGeom.Tokens.invisible
        if is_invisible or imageable.GetPurposeAttr().Get() in _NOT_RENDERED:
            return
    transform = parent
    if xformable := UsdGeom.Xformable(prim):
        local = np.array(xformable.GetLocalTransformation(TIME)).T
        transform = local if xformable.GetResetXformStack() else parent @ local
    yield prim, transform

    if instancer := UsdGeom.PointInstancer(prim):  # Its children are shown only where it places them.
        for prototype, instance in _instances(instancer):
            yield from _placed(prototype, transform @ instance, is_prototype=True)
        return
    # Prototypes are often kept under an `over` or a `class`, which are otherwise not shown.
    shown = Usd.PrimIsActive & Usd.PrimIsLoaded if is_prototype else Usd.PrimDefaultPredicate
    for child in prim.GetFilteredChildren(Usd.TraverseInstanceProxies(shown)):
        yield from _placed(child, transform, is_prototype)


def _instances(instancer: Any) -> Iterator[tuple[Any, np.ndarray]]:
    stage = instancer.GetPrim().GetStage()
    prototypes = [stage.GetPrimAtPath(path) for path in instancer.GetPrototypesRel().GetTargets()]
    if not all(prototypes):
        raise UnreadableError(f"a prototype of {instancer.GetPath()} is missing")
    indices = instancer.GetProtoIndicesAttr().Get(TIME) or []
    check_placement_count(len(indices))
    samples = instancer.GetPositionsAttr().GetTimeSamples()
    time = Usd.TimeCode(samples[0]) if samples else Usd.TimeCode.Default()
    transforms = instancer.ComputeInstanceTransformsAtTime(
        time, time, UsdGeom.PointInstancer.ExcludeProtoXform, UsdGeom.PointInstancer.IgnoreMask
    )
    shown = instancer.ComputeMaskAtTime(time) or [True] * len(indices)
    for index, transform, is_shown in zip(indices, transforms, shown, strict=True):
        if is_shown:
            yield prototypes[index], np.array(transform).T
