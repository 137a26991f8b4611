"""Rules on the question's words and the image's grey levels. This runs in the sandbox, without Overread."""

import json
import re
import time
from pathlib import Path

import numpy as np
from PIL import Image


def _answer(question: str, kind: str, grey: np.ndarray) -> str:
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    # A cross-section floats in black, while a radiograph fills its frame. On CT, bone saturates.
    section = float(np.median(rim)) < 20 and float((grey < 20).mean()) > 0.25
    modality = "x-ray" if not section else "CT" if float((grey > 245).mean()) > 0.01 else "MRI"
    half = grey.shape[1] // 2
    named = [name for name in ("x-ray", "CT", "MRI") if re.search(rf"\b{name}\b", question, re.I)]
    if kind == "yes_no":
        return "yes" if modality in named or (section and "axial" in question.lower()) else "no"
    if named or re.search(r"modality|(type|kind) of imag", question, re.I):
        return modality
    if re.search(r"plane|view", question, re.I):
        return "axial" if section else "PA"
    # The patient's right is on the image's left, and most findings are bright.
    return "right" if grey[:, :half].mean() > grey[:, half:].mean() else "left"


def predict(case: Path, out: Path) -> None:
    began, asked = time.monotonic(), json.loads((case / "question.json").read_text())
    greys = [np.asarray(Image.open(case / name).convert("L"), dtype=float) for name in asked["images"]]
    said = _answer(asked["question"], asked["question_type"], greys[0])
    options = asked["options"]
    label = next((letter for letter, text in options.items() if said.lower() in text.lower()), min(options, default=""))
    answer = {"question_id": case.name, "predicted_label": label, "predicted_answer": options.get(label, said)}
    answer |= {"raw_model_output": said, "model_name": "grey-level rules", "runtime_s": time.monotonic() - began}
    (out / "answer.json").write_text(json.dumps(answer))


def check(case: Path, out: Path) -> str:
    answer = json.loads((out / "answer.json").read_text())
    if answer["question_id"] != case.name or not answer["predicted_answer"]:
        raise ValueError(f"malformed: {answer}")
    return f"answered {answer['predicted_answer']}"
