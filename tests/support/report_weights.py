"""Small seeded stand-ins for the weights of CheXbert and RadGraph, in the published architectures and files."""

import json
import shutil
import tarfile
import zlib
from unittest.mock import patch

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import BertConfig, BertModel

from overread.metrics import report_models

WIDTH = 32
CONFIG = {"model_type": "bert", "hidden_size": WIDTH, "intermediate_size": 64, "num_hidden_layers": 2}
CONFIG |= {"num_attention_heads": 2}


def seeded(shapes):
    """Values that depend on each tensor's name alone, and so on no library's way of initialising it."""

    def tensor(name, shape):
        values = np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.02 if "bias" in name else 0.4, shape)
        return torch.tensor(values + ("LayerNorm.weight" in name), dtype=torch.float32)

    return {name: tensor(name, tuple(shape)) for name, shape in shapes.items()}


def write_chexbert(folder):
    (base := folder / "bert-base-uncased").mkdir(parents=True)
    shutil.copyfile(hf_hub_download("google-bert/bert-base-uncased", "vocab.txt"), base / "vocab.txt")
    (base / "config.json").write_text(json.dumps(CONFIG))
    encoder = BertModel(BertConfig.from_pretrained(base))
    shapes = {f"module.bert.{name}": value.shape for name, value in encoder.state_dict().items()}
    for number, classes in enumerate([4] * 13 + [2]):
        shapes |= {
            f"module.linear_heads.{number}.weight": (classes, WIDTH),
            f"module.linear_heads.{number}.bias": (classes,),
        }
    # Checkpoints of that age also hold this buffer.
    state = seeded(shapes) | {"module.bert.embeddings.position_ids": torch.arange(512)[None]}
    torch.save({"epoch": 1, "model_state_dict": state}, folder / "chexbert.pth")


def write_radgraph(folder, model_type):
    """Write `model_type`.tar.gz. It reads with the BERT folder that `write_chexbert` left."""
    bert = {"bert": {"model_name": str(folder / "bert-base-uncased"), "max_length": 64}}
    events = {"trigger_spans_per_word": 0.3, "argument_spans_per_word": 0.8, "loss_weights": {}}
    modules = {"ner": {}, "relation": {"spans_per_word": 0.5}, "coref": {"spans_per_word": 0.3, "max_antecedents": 9}}
    model = {"type": "dygie", "embedder": {"token_embedders": bert}, "initializer": {}, "module_initializer": {}}
    model |= {
        "modules": modules | {"events": events},
        "feature_size": 4,
        "max_span_width": 2,
        "target_task": "relation",
    }
    model |= {"feedforward_params": {"num_layers": 2, "hidden_dims": 16, "dropout": 0.4}}
    model |= {"loss_weights": {"ner": 0.2, "relation": 1.0, "coref": 0.0, "events": 0.0}}
    files = {
        "config.json": json.dumps(
            {
                "dataset_reader": {"token_indexers": bert, "max_span_width": 2},
                "model": model,
                "vocabulary": {"type": "from_instances"},
            }
        ),
        "vocabulary/non_padded_namespaces.txt": "*labels\n*tags\n",
        f"vocabulary/{model_type}__ner_labels.txt": "\nAnatomy\nObservation\n",
        f"vocabulary/{model_type}__relation_labels.txt": "modify\nlocated_at\n",
    }
    (unpacked := folder / model_type / "vocabulary").mkdir(parents=True)
    for name, text in files.items():
        (unpacked.parent / name).write_text(text)
    torch.save({}, weights := unpacked.parent / "weights.th")
    with patch.object(torch.nn.Module, "load_state_dict"):
        empty = report_models._load_radgraph.__wrapped__(folder, model_type).radgraph.model
    torch.save(seeded({name: value.shape for name, value in empty.state_dict().items()}), weights)
    with tarfile.open(folder / f"{model_type}.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(unpacked.parent, ".")
    shutil.rmtree(unpacked.parent)
