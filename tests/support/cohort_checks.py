"""A script for the sandbox that checks a cohort's inputs in general ways, and reports those that stand apart."""

import hashlib
import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np


def describe(path):
    """The file's values, its properties that should be the same throughout, and those that should be similar."""
    if ".nii" in path.name:
        import nibabel

        image = nibabel.load(path)
        values = image.get_fdata()
        spacing = {"voxel size": np.log10(np.prod(image.header.get_zooms()[:3])) / 3}
        return values, {"orientation": nibabel.aff2axcodes(image.affine)}, spacing
    if path.suffix == ".npy":
        values = np.load(path)
        levels = {"scale": np.log10(values.std())}
    else:
        from PIL import Image

        values = np.asarray(Image.open(path).convert("RGB")) / 255
        levels = {"brightness": values.mean(), "tint": (values[..., 0] - values[..., 2]).mean()}
    return values, {}, levels | {"roughness": np.abs(np.diff(values, axis=0)).mean() / values.std()}


def faulty_cases(data):
    found, seen, kinds, levels = {}, {}, defaultdict(dict), defaultdict(dict)
    for path in sorted(path for path in data.rglob("*") if path.is_file() and path.suffix != ".json"):
        case = path.relative_to(data).parts[0]
        try:
            values, same, similar = describe(path)
        except Exception as error:  # noqa: BLE001
            found[case] = f"{path.name} does not load: {error}"
            continue
        if not np.isfinite(values).all() or values.min() == values.max():
            found[case] = "it is blank or not finite"
        first = seen.setdefault(hashlib.sha256(values.tobytes()).digest(), case)
        if first != case and not (data / case / "question.json").exists():
            found[case] = f"it has the pixels of {first}"
        for table, properties in ((kinds, same), (levels, similar)):
            for name, value in properties.items():
                table[name][case] = value
    for name, by_case in kinds.items():
        usual, count = Counter(by_case.values()).most_common(1)[0]
        if count > 0.7 * len(by_case):
            found |= {case: f"its {name} is {value}" for case, value in by_case.items() if value != usual}
    for name, by_case in levels.items():
        middle = np.median(list(by_case.values()))
        spread = max(1.48 * np.median([abs(value - middle) for value in by_case.values()]), 0.01)
        found |= {case: f"its {name} is unusual" for case, value in by_case.items() if abs(value - middle) > 6 * spread}
    return found


if __name__ == "__main__":
    Path("faults.json").write_text(json.dumps(faulty_cases(Path("/data/public"))))
