import gc
import os
import time

import numpy as np
import pytest

from overread.errors import InputError
from overread.imaging.cache import LRUCache
from overread.imaging.volumes import read_volume
from tests.support.dicom import numbered, write_series


def settle():
    time.sleep(0.04)


@pytest.fixture
def series(tmp_path, monkeypatch):
    monkeypatch.setattr("overread.imaging.cache.SETTLED_NS", 20 * 10**6)
    files = write_series(tmp_path, numbered(), LossyImageCompression="01")
    settle()
    return files


def test_the_values_used_longest_ago_leave_when_the_bytes_run_out():
    cache = LRUCache(250_000)
    for key in "abc":
        cache.put(key, key, 100_000)
        cache.get("a")
    cache.put("huge", "huge", 300_000)
    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == ["a", None, "c", None]


def test_a_series_opened_again_repeats_its_warnings_and_cannot_be_changed(series, tmp_path):
    first = read_volume(tmp_path)
    affine = first.grid.affine_ras.copy()
    first.grid.affine_ras[:] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        first.values.flags.writeable = True
    again = read_volume(tmp_path)
    assert np.shares_memory(first.values, again.values) and np.array_equal(again.grid.affine_ras, affine)
    assert "The pixels have been through lossy compression." in again.warnings


def test_a_slice_rewritten_with_the_same_size_and_date_is_read_again(series):
    before, status = read_volume(series), series[0].stat()
    series[0].write_bytes(series[0].read_bytes()[:-2] + (999).to_bytes(2, "little"))
    os.utime(series[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    settle()
    assert read_volume(series).values[-1, -1, 0] - before.values[-1, -1, 0] == 999 - numbered()[-1, -1, 0]


def test_a_file_that_leaves_or_joins_the_folder_is_noticed(series, tmp_path):
    read_volume(tmp_path)
    series[2].unlink()
    settle()
    assert "unevenly spaced" in read_volume(tmp_path).warnings[0]
    (tmp_path / "stump.dcm").write_bytes(b"")
    settle()
    with pytest.raises(InputError, match="is empty"):
        read_volume(tmp_path)
    assert gc.isenabled()


def test_files_written_a_moment_ago_are_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("overread.imaging.cache.SETTLED_NS", 3600 * 10**9)
    files = write_series(tmp_path, numbered())
    assert not np.shares_memory(read_volume(files).values, read_volume(files).values)
