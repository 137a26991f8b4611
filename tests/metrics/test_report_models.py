"""Where the weights are found. `check_report_models.py` runs the models."""

import pytest
from huggingface_hub import constants

from overread.metrics.report_models import _weights
from tests.support.imaging_tracks import put


def test_a_named_folder_is_the_only_place_that_is_searched(tmp_path):
    put(tmp_path / "cache/chexbert.pth", b"cached")
    with pytest.raises(FileNotFoundError, match=r"own holds no chexbert\.pth.*--scorer chexbert=FOLDER"):
        _weights("chexbert", "chexbert.pth", tmp_path / "own", tmp_path / "cache")
    put(tmp_path / "own/chexbert.pth", b"own")
    assert _weights("chexbert", "chexbert.pth", tmp_path / "own", tmp_path / "cache").read_bytes() == b"own"


@pytest.mark.parametrize("cache", ["hub", "package"])
def test_weights_are_found_where_a_download_left_them(tmp_path, monkeypatch, cache):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(FileNotFoundError, match=r"not in the Hugging Face cache.*StanfordAIMI/RRG_scorers"):
        _weights("chexbert", "chexbert.pth", None, tmp_path / "package")
    repository = tmp_path / cache / "models--StanfordAIMI--RRG_scorers"
    put(repository / "refs/main", b"a" * 40)
    put(repository / "snapshots" / ("a" * 40) / "chexbert.pth", b"weights")
    assert _weights("chexbert", "chexbert.pth", None, tmp_path / "package").read_bytes() == b"weights"
