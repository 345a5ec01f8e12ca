"""GDAL, set up so that a map can reach nothing but itself."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from gccg_ros.errors import GccgError

DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".vrt": "VRT", ".mbtiles": "MBTiles"}
DRIVERS |= {".jp2": "JP2OpenJPEG", ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".gpkg": "GPKG"}
"""By suffix. Naming the driver keeps a file from turning out to describe something else."""
WORLD_FILES = (".tfw", ".tifw", ".jgw", ".jpgw", ".pgw", ".pngw", ".j2w", ".wld")
_SIDE_FILES = (*WORLD_FILES, ".prj", ".xml", ".aux", ".imd", ".rpb", ".txt", ".tab")
_CLIENTS = (
    "HTTP,WMS,WMTS,WCS,OGCAPI,NGW,DAAS,EEDA,EEDAI,PLMOSAIC,PLSCENES,STACIT,STACTA,GTI,"
    "KMLSUPEROVERLAY,netCDF,PostGISRaster,GeoRaster,GeoJSON,GeoJSONSeq,ESRIJSON,TopoJSON,MVT"
)
"""The drivers that fetch by themselves. GDAL leaves them out if we are its first user."""
_OPTIONS = {
    "GDAL_SKIP": _CLIENTS,
    "GDAL_VRT_ENABLE_PYTHON": False,
    "GDAL_VRT_ENABLE_RAWRASTERBAND": False,
    "GDAL_CACHEMAX": 64 << 20,
    # By default a picture that was cut off is read as black.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
}
_OFFLINE = {
    **dict.fromkeys(["GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY"], "offline://"),
    **dict.fromkeys(["AWS_NO_SIGN_REQUEST", "GS_NO_SIGN_REQUEST", "AZURE_NO_SIGN_REQUEST"], True),
}
"""curl fails on a proxy of an unknown kind before it connects; and no one is asked for keys."""
_MAX_NESTING = 8
# No build has all of those drivers, and GDAL would warn of each that it cannot leave out.
logging.getLogger("rasterio._env").addFilter(lambda record: "GDAL_SKIP" not in record.getMessage())


@contextmanager
def gdal(name: str = "") -> Iterator[None]:
    """Only if `name` is a URL can the network be used, and then for that file alone."""
    options = _OPTIONS | ({} if is_url(name) else _OFFLINE)
    with (
        rasterio.Env(CPL_VSIL_CURL_ALLOWED_FILENAME=f"/vsicurl/{name}", **options),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield


def is_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def open_raster(name: str) -> Any:
    return rasterio.open(name, driver=DRIVERS.get(Path(name).suffix.lower(), "GTiff"))


def parts_of(dataset: Any, depth: int = 0) -> Iterator[Any]:
    """It, and each raster that GDAL says it draws on. Refuses any that is no local raster."""
    yield dataset
    own = Path(dataset.name)
    for name in () if is_url(dataset.name) else dataset.files:
        path = Path(name)
        beside = path.parent == own.parent and path.name.startswith(own.stem)
        if path == own or (beside and path.suffix.lower() in _SIDE_FILES):
            continue
        try:
            if not path.is_file() or depth > _MAX_NESTING:
                raise rasterio.errors.RasterioError
            with open_raster(name) as part:
                yield from parts_of(part, depth + 1)
        except rasterio.errors.RasterioError:
            raise GccgError(
                f"The map {own} refers to '{name}', which is not a local raster file. "
                "Download or restore it, or give its URL as the map."
            ) from None


def geotiff_bytes(rgb: np.ndarray, tags: dict[str, str], **place: Any) -> bytes:
    """Made in memory, because GDAL does not tell when a disk has refused its last writes."""
    height, width, count = rgb.shape
    with gdal(), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, count, dtype="uint8", **place) as file:
            file.write(rgb.transpose(2, 0, 1))
            file.update_tags(**tags)
        return memory.read()
