"""The manifest of a model of either family."""

from pathlib import Path

from gccg_ros.imagine.manifest import read_imagine_manifest
from gccg_ros.runtime.manifest import BaseManifest, imagines, manifest_values, read_vehicle_manifest


def read_any_manifest(folder: Path) -> BaseManifest:
    return (
        read_imagine_manifest(folder)
        if imagines(manifest_values(folder))
        else read_vehicle_manifest(folder)
    )
