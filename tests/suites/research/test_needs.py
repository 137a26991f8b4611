"""The warnings before a run whose brief orders a method that the sandbox cannot get."""

import numpy as np
import pytest

import overread
from overread.core.texts import data_of
from overread.sandbox import SandboxSettings
from overread.suites.research import needs
from overread.suites.research.types import Guidance
from tests.support.benchmarks import episodes_of
from tests.support.imaging_tracks import put
from tests.support.research import vqa_cohort

NETWORK = "model_architecture: SegNet\nmodel_description: 'Best checkpoint: huggingface.co/lab/seg-net. Load it.'"


@pytest.fixture
def warned(monkeypatch):
    """The warnings in a sandbox that has only these packages."""
    installed = dict.fromkeys(["numpy", "scipy", "torch", "transformers", "pillow"], "1")
    monkeypatch.setattr(needs, "installed_packages", lambda *_: installed)

    def warnings(method, requirements="", tier="lite", **settings):
        guidance = Guidance(method=method, requirements=requirements)
        return " ".join(needs.shortfalls(SandboxSettings(**settings), guidance, tier))

    return warnings


@pytest.mark.parametrize(
    ("track", "lite", "standard"),
    [
        ("segmentation", "", False),
        ("enhancement", "", False),
        ("detection", "IDEA-Research/grounding-dino-tiny", False),
        ("report", "StanfordAIMI/CheXagent-2-3b", True),
        ("vqa", "pretrained weights, but", True),
    ],
)
def test_a_default_method_is_warned_of_only_if_it_needs_weights(warned, track, lite, standard):
    advice = data_of(f"overread.suites.research.tracks.{track}", "advice.toml")
    assert lite in warned(advice["lite"]) if lite else not warned(advice["lite"])
    assert bool(warned(advice["standard"], tier="standard")) == standard


@pytest.mark.parametrize(
    "method",
    [
        "model_architecture: Otsu threshold\nmodel_description: Classical. Do not use a pretrained network or monai.",
        "A weighted mean of the neighbours, with Gaussian weights. Save it as `out/enhanced.npy`.",
        "Non-local means, which needs no pretrained weights.",
        "Use a median filter. Pretrained weights are not needed.",
    ],
)
def test_a_classical_method_raises_no_warning(warned, method):
    assert not warned(method, "NumPy>=1.24  # arrays\n-r more.txt\nPillow\npywin32; sys_platform == 'win32'")


def test_a_classical_candidate_is_no_way_out_where_networks_are_insisted_on(warned):
    families = "Compare BM3D (classical) with pretrained denoisers."
    assert not warned(families, tier="standard") and warned(f"{families} Two must be DNNs or deep.", tier="standard")


def test_each_cure_for_weights_works(warned, tmp_path):
    put(tmp_path / "right/models--lab--seg-net/refs/main", b"")
    put(tmp_path / "wrong/models--lab--other/snapshots/1/model.safetensors", b"")
    put(tmp_path / "plain/fold_0/best.pth", b"")
    put(tmp_path / "notes/README.md", b"")
    assert "(lab/seg-net)" in warned(NETWORK) and not warned(NETWORK, network=True)
    assert not warned(NETWORK, allow_hosts=["models.example.org"])
    lacking = [bool(warned(NETWORK, mounts=[str(tmp_path / name)])) for name in ("right", "plain", "wrong", "notes")]
    assert lacking == [False, False, True, True]


def test_each_cure_for_packages_works(warned, tmp_path):
    asked = "Filter it, after `pip install deepinv`.", "numpy\nnnUNetv2>=2.6\nscikit_image[all]==0.2"
    assert "install: deepinv, nnunetv2, scikit-image." in warned(*asked)
    assert not warned(*asked, allow_hosts=["index.example.org"])
    put(tmp_path / "scikit_image-0.2-py3-none-any.whl", b"")
    assert "install: deepinv, nnunetv2." in warned(*asked, mounts=[str(tmp_path)])


def test_a_run_warns_first_and_its_brief_lists_what_the_sandbox_has(tmp_path, bubblewrap, caplog):
    overread.run(vqa_cohort(tmp_path, 2), out=tmp_path / "run", agent=lambda environment: environment.brief)
    brief = episodes_of(tmp_path / "run")[0]["brief"]["text"]
    assert "needs pretrained weights" in caplog.text and "--mount" in caplog.text
    assert f"numpy {np.__version__}, " in brief and "Nothing is mounted" in brief and "tensorflow" not in brief
