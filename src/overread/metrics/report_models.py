"""The scores of radiology reports that a trained model gives: CheXbert's labels and RadGraph's entities."""

import os
import sys
import tarfile
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from overread.errors import Unavailable, missing_extra, some

_REPOSITORY = "StanfordAIMI/RRG_scorers"
_CHEXBERT, _BERT = "chexbert.pth", "bert-base-uncased"
# Each of 13 findings is blank, positive, negative or uncertain. The last label, "no finding", is blank or positive.
_CLASSES, _COUNTED_AS_PRESENT = (*[4] * 13, 2), (1, 3)
_MOST_TOKENS = 512
# One model loads or reads at a time, since neither tokenizers nor RadGraph's modules can be shared between threads.
_LOCK = threading.Lock()


class _LearnedScorer:
    """A scorer that runs a model. Its first call loads the weights, from `folder` or else from the Hugging Face hub."""

    name: str
    packages: tuple[str, ...] = ("torch", "transformers")

    def __init__(self, folder: Path | None = None) -> None:
        if not all(map(find_spec, self.packages)):
            raise missing_extra(f"{self.name} scores", "reports")
        self._folder = folder

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """The numbers of each (prediction, reference)."""
        try:
            with _LOCK, import_module("torch").no_grad():
                model = self._model()
                return [self._compare(model, " ".join(said.split()), " ".join(true.split())) for said, true in pairs]
        # These packages raise errors of every kind, and bare Exception too.
        except Exception as error:
            raise Unavailable("scorer_failed", f"{self.name}: {error}") from error

    def _model(self) -> Any:
        raise NotImplementedError

    def _compare(self, model: Any, prediction: str, reference: str) -> list[float]:
        raise NotImplementedError


class CheXbert(_LearnedScorer):
    """Counts of the 14 labels: in both reports, in the prediction, and in the reference. Uncertain is positive."""

    name = "CheXbert"

    def _model(self) -> Any:
        return _load_chexbert(self._folder)

    def _compare(self, model: Any, prediction: str, reference: str) -> list[float]:
        said, true = model(prediction), model(reference)
        return [float(len(said & true)), float(len(said)), float(len(true))]


class RadGraph(_LearnedScorer):
    """The partial reward of F1RadGraph, by RadGraph-XL. Two identical reports score 1, even without entities."""

    name, packages, model_type = "RadGraph", (*_LearnedScorer.packages, "radgraph"), "radgraph-xl"

    def _model(self) -> Any:
        return _load_radgraph(self._folder, self.model_type)

    def _compare(self, model: Any, prediction: str, reference: str) -> list[float]:
        return [1.0] if prediction == reference else self._reward(model, prediction, reference)

    def _reward(self, model: Any, prediction: str, reference: str) -> list[float]:
        return [float(model(refs=[reference], hyps=[prediction])[0])]


class OriginalRadGraph(RadGraph):
    """The partial reward by the first RadGraph model. Two reports without entities score 0."""

    model_type = "radgraph"

    def _compare(self, model: Any, prediction: str, reference: str) -> list[float]:
        return self._reward(model, prediction, reference)


def micro_scores(summed: Sequence[float]) -> tuple[float, float, float]:
    """Precision, recall and F1 of summed CheXbert counts. All are 1 if neither side has any label."""
    both, said, true = summed
    if not both:
        return (0.0, 0.0, 0.0) if said or true else (1.0, 1.0, 1.0)
    return both / said, both / true, 2 * both / (said + true)


def _weights(scorer: str, name: str, folder: Path | None, package_cache: Path) -> Path:
    """The file `name`: in the user's folder if one is named, else in the cache of its own package or of the hub."""
    fix = f"Put {name} of {_REPOSITORY} (Hugging Face) in a folder, and give --scorer {scorer}=FOLDER."
    if folder:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} holds no {name}. {fix}")
        return folder / name
    if (package_cache / name).is_file():
        return package_cache / name
    from huggingface_hub import hf_hub_download

    for cache_dir in (None, package_cache):
        with suppress(FileNotFoundError):
            return Path(hf_hub_download(_REPOSITORY, name, cache_dir=cache_dir, local_files_only=True))
    try:
        return Path(hf_hub_download(_REPOSITORY, name))
    except Exception as error:
        cause = f"{name} is not in the Hugging Face cache, and its download failed ({type(error).__name__})."
        raise FileNotFoundError(f"{cause} {fix}") from error


@cache
def _load_chexbert(folder: Path | None) -> Callable[[str], set[int]]:
    """A function from a report to the numbers of its labels.

    The model is BERT with one linear layer for each label. It is built here, because the package f1chexbert does not
    run under transformers 5, and leaves a layer at random values if the checkpoint lacks it.
    """
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = _weights("chexbert", _CHEXBERT, folder, user_cache / "chexbert")
    import torch
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    base = str(folder / _BERT) if folder and (folder / _BERT).is_dir() else f"google-bert/{_BERT}"
    tokenizer, config = AutoTokenizer.from_pretrained(base), AutoConfig.from_pretrained(base)
    heads = torch.nn.ModuleList(torch.nn.Linear(config.hidden_size, classes) for classes in _CLASSES)
    model = torch.nn.ModuleDict({"bert": AutoModel.from_config(config), "linear_heads": heads})
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)["model_state_dict"]
        state = {key.removeprefix("module."): value for key, value in saved.items()}
        missing = model.load_state_dict(state, strict=False).missing_keys
    except Exception as error:
        raise ValueError(f"{path} is not CheXbert's checkpoint ({str(error)[:200]}). Download it again.") from error
    if missing:
        raise ValueError(f"{path} lacks the weights {some(missing, 3)}. Download it again.")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).eval()

    def labels(report: str) -> set[int]:
        tokens = tokenizer(report, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")["input_ids"]
        summary = model["bert"](tokens.to(device))[0][0, 0]
        return {number for number, head in enumerate(heads) if int(head(summary).argmax()) in _COUNTED_AS_PRESENT}

    return labels


@cache
def _load_radgraph(folder: Path | None, model_type: str) -> Any:
    # The package changes the warning filters when imported, and prints where `--json` writes.
    with warnings.catch_warnings(), redirect_stdout(sys.stderr), TemporaryDirectory(prefix="overread-") as scratch:
        package, loader = map(import_module, ("radgraph.radgraph", "radgraph.allennlp.common.cached_transformers"))
        root = folder or Path(package.CACHE_DIR)
        if not (root / model_type / "weights.th").is_file():
            path, root = _weights("radgraph", f"{model_type}.tar.gz", folder, root), Path(scratch)
            try:
                with tarfile.open(path) as archive:
                    archive.extractall(root / model_type, filter="data")
            except (tarfile.TarError, EOFError) as error:
                raise ValueError(f"{path} is not a whole archive. Download it again.") from error
            if not (root / model_type / "weights.th").is_file():
                raise ValueError(f"{path} holds no weights.th. Download it again.")
        get = loader.get_tokenizer
        with patch.object(loader, "get_tokenizer", lambda *names, **more: _with_old_methods(get(*names, **more))):
            return package.F1RadGraph(reward_level="partial", model_type=model_type, model_cache_dir=str(root))


def _with_old_methods(tokenizer: Any) -> Any:
    """Give one BERT tokenizer the two methods of transformers 4 that RadGraph calls. No class is changed."""
    if not hasattr(tokenizer, "encode_plus"):
        tokenizer.encode_plus = tokenizer.__call__
    if not hasattr(tokenizer, "build_inputs_with_special_tokens"):
        tokenizer.build_inputs_with_special_tokens = lambda ids: [tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]
    return tokenizer
