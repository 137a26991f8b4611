"""Reading volumes from NIfTI, NRRD, MetaImage and DICOM, into real-world values on a grid in RAS millimetres."""

from overread.imaging.volumes.reader import is_volume_file, read_volume, read_volume_and_files, volume_files
from overread.imaging.volumes.strip import stripped
from overread.imaging.volumes.voxels import MAX_VOXELS

__all__ = ["MAX_VOXELS", "is_volume_file", "read_volume", "read_volume_and_files", "stripped", "volume_files"]
