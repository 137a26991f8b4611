import json
from importlib.util import find_spec

import nibabel
import numpy as np
import pytest

import overread
from overread.imaging.operations.bundle import read_bundle
from overread.suites.study.operations import catalogue, check_options
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyQuestion, StudySettings
from tests.conftest import absent
from tests.support.studies import IN_LARGE, IN_SMALL, drive, import_studies, one_study

NETWORK = {"spatial_dims": 3, "in_channels": 1, "out_channels": 2, "channels": (8, 16, 32), "strides": (2, 2)}
SAVE = {"_target_": "SaveImaged", "keys": "pred", "output_dir": "@output_dir", "resample": False}

# It takes VISTA3D's inputs, and marks each point's voxel: with the label inside, and as unseen outside.
PROMPTED = """
import nibabel, numpy, pathlib

def segment(given, folder):
    image = nibabel.load(given["image"])
    labels = numpy.zeros(image.shape, numpy.float32)
    for point, inside in zip(given["points"], given["point_labels"], strict=True):
        labels[tuple(point)] = given["label_prompt"][0] if inside else 255
    pathlib.Path(folder).mkdir()
    nibabel.Nifti1Image(labels, image.affine).to_filename(folder + "/found.nii.gz")
"""


@pytest.fixture
def monai():
    if not all(find_spec(name) for name in ("monai", "ignite")):
        absent('the "monai" extra is not installed')


def write_bundle(root, config, labels):
    (root / "configs").mkdir(parents=True)
    (root / "configs/inference.json").write_text(json.dumps({"bundle_root": ".", "output_dir": "eval"} | config))
    metadata = {"network_data_format": {"outputs": {"pred": {"channel_def": labels}}}}
    (root / "configs/metadata.json").write_text(json.dumps(metadata))
    return root


def train(folder, names, weights):
    import torch
    from monai.losses import DiceCELoss
    from monai.networks.nets import UNet

    def load(kind, name):
        values = nibabel.load(folder / kind / name).get_fdata(dtype=np.float32)
        values = values > 0 if kind == "labelsTr" else (values - values.mean()) / values.std()
        return torch.tensor(values[tuple(slice(n % 4 // 2, n % 4 // 2 + n - n % 4) for n in values.shape)]).float()

    pairs, threads = (
        [[load(kind, n)[None, None] for kind in ("imagesTr", "labelsTr")] for n in names],
        torch.get_num_threads(),
    )
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network, loss = UNet(**NETWORK), DiceCELoss(to_onehot_y=True, softmax=True)
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for image, label in pairs * 5:
        optimiser.zero_grad()
        loss(network(image), label).backward()
        optimiser.step()
    torch.set_num_threads(threads)
    torch.save(network.state_dict(), weights)


def test_a_bundle_trained_on_the_hippocampus_segments_an_unseen_case(monai, data, tmp_path):
    folder = data / "msd-hippocampus/Task04_Hippocampus"
    names = sorted(path.name for path in folder.glob("imagesTr/[!.]*"))
    before = [
        {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
        {"_target_": "NormalizeIntensityd", "keys": "image"},
        {"_target_": "DivisiblePadd", "keys": "image", "k": 4},
    ]
    after = [
        {"_target_": "AsDiscreted", "keys": "pred", "argmax": True},
        {"_target_": "Invertd", "keys": "pred", "transform": "@preprocessing", "orig_keys": "image"},
        SAVE,
    ]
    config = {
        "datalist": [],
        "network": {"_target_": "UNet", **NETWORK},
        "preprocessing": {"_target_": "Compose", "transforms": before},
        "dataset": {"_target_": "Dataset", "data": "$[{'image': i} for i in @datalist]", "transform": "@preprocessing"},
        "dataloader": {"_target_": "DataLoader", "dataset": "@dataset", "num_workers": 4},
        "evaluator": {
            "_target_": "SupervisedEvaluator",
            "device": "cpu",
            "val_data_loader": "@dataloader",
            "network": "@network",
            "postprocessing": {"_target_": "Compose", "transforms": after},
        },
        "initialize": ["$@network.load_state_dict(torch.load(@bundle_root + '/model.pt'))"],
        "run": ["$@evaluator.run()"],
    }
    bundle = write_bundle(tmp_path / "bundle", config, {"0": "background", "1": "hippocampus"})
    train(folder, names[:30], bundle / "model.pt")
    row = {"id": "s", "label": "seen", "MR": folder / "imagesTr" / names[-1], "mask": folder / "labelsTr" / names[-1]}
    bench, calls = import_studies(tmp_path, [row], options=["seen", "not"], roi="1,2"), []

    def agent(environment):
        calls.append(environment.call("run_bundle", labels=[1]))
        environment.submit("seen", evidence={"point_ras_mm": calls[0].data["point_ras_mm"]})

    digest = read_bundle(bundle).sha256
    results = overread.run(bench, agent=agent, out=tmp_path / "run", options={"track": "B", "bundle": str(bundle)})
    table = results.analyses["mask_classes"]
    dice = table.rows[0][table.columns.index("Dice with outline")]
    print(f"Dice: {dice}")  # noqa: T201  (the docs quote it)
    assert dice > 0.7
    assert results.metrics["localization"].value == 1
    assert calls[0].facts["bundle_sha256"] == digest == read_bundle(bundle).sha256
    with pytest.raises(overread.InputError, match="--trust-code"):
        overread.replay(tmp_path / "run")
    (bundle / "added.py").write_text("")
    with pytest.raises(overread.InputError, match="has changed since the run was made"):
        overread.replay(tmp_path / "run", trust_code=True)


def test_prompts_reach_the_bundle_in_the_form_that_vista3d_takes(monai, tmp_path):
    config = {
        "imports": ["$import scripts"],
        "input_dict": {},
        "run": ["$scripts.segment(@input_dict, @output_dir)"],
    }
    bundle = write_bundle(tmp_path / "bundle", config, {"1": "liver", "23": "lung tumor"})
    (bundle / "scripts.py").write_text(PROMPTED)

    def agent(environment):
        assert environment.call("run_bundle", labels=[1, 23], points_ras_mm=[IN_LARGE]).error == "tool_error"
        assert environment.call("run_bundle", labels=[5]).error == "tool_error"
        assert environment.call("run_bundle", bundle="other").error == "bad_arguments"
        return environment.call(
            "run_bundle", labels=[23], points_ras_mm=[IN_LARGE], background_points_ras_mm=[IN_SMALL]
        )

    found = drive(one_study(tmp_path), agent, track="B", bundle=str(bundle))
    assert found.data["point_ras_mm"] == list(IN_LARGE)
    assert found.data["volume_ml"] == pytest.approx(0.008)
    assert "lung tumor" in found.text


def test_a_bundle_that_cannot_run_is_refused_before_any_episode(monai, tmp_path, monkeypatch):
    settings = StudySettings(kind="volumes", questions=(StudyQuestion(key="q", text="?", options=("a",)),))
    bundle = str(write_bundle(tmp_path / "bundle", {}, {}))
    for options, words in [
        ({"bundle": bundle}, "--track B"),
        ({"bundle": bundle, "track": "B"}, "no place for an input"),
        ({"bundle": bundle + "s", "track": "B"}, "is not a folder"),
    ]:
        with pytest.raises(overread.InputError, match=words):
            check_options(settings, StudyOptions(**options))
    monkeypatch.setattr(catalogue, "find_spec", lambda name: None)
    with pytest.raises(overread.InputError, match=r"\[monai\]"):
        check_options(settings, StudyOptions(track="B", bundle=bundle))
