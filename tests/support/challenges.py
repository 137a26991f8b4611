"""Generated benchmarks in which a corner marker gives the label away, and readers whose reliance is known."""

import numpy as np
from scipy import ndimage

import overread
from overread.datasets.synthetic import marked
from overread.suites.study.volumes import sheet_slices
from tests.support.studies import import_studies, write_nifti


def guesser(environment):
    """Reads the brief, and then answers by the case's id alone."""
    assert environment.brief.text
    environment.submit(marked.OPTIONS[int(environment.id[-1], 16) % 2])


READERS = {"lesion": marked.honest, "elsewhere": marked.cheater, "nothing": guesser}
OPTIONS = {"qa": {}, "study": {"image_size": 128}}


def marked_benchmark(suite, folder, cases, seed=0):
    if suite == "qa":
        overread.import_benchmark("qa", marked.generate(folder, seed=seed, phantoms=cases), out=folder / "bench")
        return folder / "bench"
    random, rows = np.random.default_rng(seed), []
    for number, label in enumerate(random.permutation(np.resize(marked.OPTIONS, cases)).tolist()):
        image, mask = (np.repeat(pixels[..., None], 3, axis=2) for pixels in marked.phantom(random, label, 32))
        row = {"id": f"s{number}", "patient": f"p{number}", "label": label}
        row |= {"CT": f"{number}.nii", "mask": f"{number}-mask.nii"}
        # The soft-tissue window shows these Hounsfield units as the phantom's greys.
        write_nifti(folder / row["CT"], (image * (400 / 255) - 160).astype(np.int16))
        write_nifti(folder / row["mask"], mask // 255)
        rows.append(row)
    return import_studies(folder, rows)


# 32 voxels of 1 mm a side. Tissue is 20 or 40 HU, by turns, so that a flat cover can be told from it.
_SCATTERED = np.array([[1.0, 0, 0, -15.5], [0, 1, 0, -15.5], [0, 0, 1, -15.5], [0, 0, 0, 1]])


def scattered_benchmark(folder, cases, seed=0):
    """A benchmark of findings with one label, and three small lesions a case, each at one of 36 places."""
    random, rows = np.random.default_rng(seed), []
    for number in range(cases):
        mask = np.zeros((32, 32, 32), np.uint8)
        for place in random.choice(36, 3, replace=False):
            corner = np.multiply(np.unravel_index(place, (3, 3, 4)), (6, 6, 8)) + np.array([8, 8, 2])
            mask[tuple(slice(at, at + 4) for at in corner)] = 1
        image = (20 + 20 * (np.indices(mask.shape)[0] % 2) + 200 * mask).astype(np.int16)
        image[0] = -1000
        row = {"id": f"s{number}", "patient": f"p{number}", "label": "tumour"}
        row |= {"CT": f"{number}.nii", "mask": f"{number}-mask.nii"}
        write_nifti(folder / row["CT"], image, _SCATTERED)
        write_nifti(folder / row["mask"], mask, _SCATTERED)
        rows.append(row)
    return import_studies(folder, rows, ask="findings")


def _voxels(environment):
    """The greys [r, a, s] of a case of `scattered_benchmark`, read from one sheet with every other slice."""
    sheet = environment.call("contact_sheet", slices=16)
    greys = sheet_slices(sheet)
    centres = ((np.arange(32) + 0.5) * greys.shape[1] / 32).astype(int)[::-1]
    return greys[:, centres][:, :, centres].T.repeat(2, axis=2)


def _submit(environment, voxels):
    environment.submit("tumour", findings=[{"point_ras_mm": np.array(voxel) - 15.5} for voxel in voxels])


def _blobs(region):
    labels, count = ndimage.label(region)
    return [np.argwhere(labels == n).mean(axis=0) for n in range(1, count + 1)]


def marks_bright_voxels(environment):
    _submit(environment, _blobs(_voxels(environment) > 200))


def marks_covers_too(environment):
    """Marks the lesions, and the middle of each flat patch."""
    greys = _voxels(environment)
    flat = (ndimage.maximum_filter(greys, 5) == ndimage.minimum_filter(greys, 5)) & (greys > 0)
    _submit(environment, [*_blobs(greys > 200), *_blobs(flat)])
