"""Files of point clouds. A mapped cloud keeps all else that its file held, or is refused."""

from mcm.io.clouds.arrays import Batches, numpy_writer, read_archive, read_numpy
from mcm.io.clouds.cloud import Cloud, float_type
from mcm.io.clouds.ply import check_fits_ply, read_ply, write_ply
from mcm.io.clouds.xyz import read_xyz, write_xyz

__all__ = [
    "Batches",
    "Cloud",
    "check_fits_ply",
    "float_type",
    "numpy_writer",
    "read_archive",
    "read_numpy",
    "read_ply",
    "read_xyz",
    "write_ply",
    "write_xyz",
]
