"""CheXbert and RadGraph with stand-in weights: `make check-report-models`.

The expected values are what f1chexbert 0.0.2 and radgraph 0.1.18 gave on the same weights, under transformers 4.44.2.
"""

import shutil

import pytest
import torch
from transformers import AutoTokenizer

from overread.errors import Unavailable
from overread.metrics.generation import Meteor
from overread.metrics.report_models import CheXbert, OriginalRadGraph, RadGraph
from tests.support.report_weights import write_chexbert, write_radgraph

PAIRS = [
    ("The heart is enlarged. Small left pleural effusion.", "The heart is enlarged. No pleural effusion is seen."),
    ("Lungs are clear.\nNo pneumothorax (stable).", "Clear lungs, without pneumothorax; 30° angle, œdème."),
    # CheXbert cuts this one short, and RadGraph reads it in several windows.
    (
        "Patchy opacity at the right base, likely atelectasis. " * 60,
        "Patchy opacity at the left base. Tube in place. " * 8,
    ),
]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    write_chexbert(folder := tmp_path_factory.mktemp("weights"))
    for model_type in ("radgraph", "radgraph-xl"):
        write_radgraph(folder, model_type)
    return folder


def test_chexbert_labels_as_its_own_package_does(weights):
    assert CheXbert(weights)(PAIRS) == [[5, 6, 8], [2, 5, 10], [3, 5, 7]]


@pytest.mark.parametrize(
    ("kind", "rewards"), [(RadGraph, [0, 0, 0.206897]), (OriginalRadGraph, [0.411765, 0.08, 0.268657])]
)
def test_radgraph_rewards_as_under_transformers_4_and_leaves_no_trace(weights, capsys, kind, rewards):
    assert [reward for (reward,) in kind(weights)(PAIRS)] == pytest.approx(rewards, abs=1e-6)
    assert not hasattr(AutoTokenizer.from_pretrained(weights / "bert-base-uncased"), "encode_plus")
    assert not capsys.readouterr().out


def test_the_published_meteor_counts_a_bar_as_a_word():
    [counts] = Meteor(keep_bars=True)([("clear | lungs |||", "clear lungs")])
    assert counts[:2] == [3, 2]


def test_weights_that_are_not_whole_are_refused(weights, tmp_path):
    shutil.copytree(weights / "bert-base-uncased", tmp_path / "bert-base-uncased")
    saved = torch.load(weights / "chexbert.pth")
    del saved["model_state_dict"]["module.linear_heads.3.weight"]
    torch.save(saved, tmp_path / "chexbert.pth")
    with pytest.raises(Unavailable, match=r"lacks the weights linear_heads\.3"):
        CheXbert(tmp_path)(PAIRS)
    (tmp_path / "radgraph-xl.tar.gz").write_bytes((weights / "radgraph-xl.tar.gz").read_bytes()[:9000])
    with pytest.raises(Unavailable, match="not a whole archive"):
        RadGraph(tmp_path)(PAIRS)
