"""The generated case on which a reader practises before a benchmark's own."""

import io

import numpy as np
import tifffile
from PIL import Image

from overread.core.benchmark import Description, Provenance
from overread.core.frame import Frame
from overread.core.reading import ReadingForm
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.questions import QACaseWriter, SourceQuestion
from overread.datasets.synthetic import phantoms, qa

_TEXTS = data_of(__package__, "qa.toml")
_LESION = qa.Lesion((142, 72, 190, 120), bright=True)
_PIXELS_PER_CM = 2500  # A pixel is 4 microns wide.


def generate(writer: BenchmarkWriter, like: ReadingForm) -> Description:
    """Write one case with a lesion, which has the viewer of `like` and asks for the same kind of evidence."""
    evidence = like.evidence.kind if like.evidence else None
    if like.viewer != "pictures":
        phantom = phantoms.pet_ct if like.viewer == "volumes" else _scaled_tissue
        return phantoms.generate_studies(writer, "practice", phantom, diseased=[True], evidence=evidence)
    images = [Frame(qa.disc_phantom(_LESION, np.random.default_rng(0))).png]
    if evidence == "box":
        question = SourceQuestion("practice", "box", _TEXTS["questions"]["detection"], images, box=_LESION.box)
    else:
        text, options = _TEXTS["questions"]["brightness"], _TEXTS["wording"]["options"]
        question = SourceQuestion("practice", "choice", text, images, _LESION.brightness, options)
    QACaseWriter(writer).add(question)
    return Description(name="practice", suite="qa", provenance=Provenance(importer="demo", synthetic=True))


def _scaled_tissue(random: np.random.Generator, diseased: bool) -> dict[str, tuple[bytes, str]]:
    """The demo's tissue as a slide with a scale, so that the ruler gives millimetres."""
    files, buffer = phantoms.stained_tissue(random, diseased), io.BytesIO()
    pixels = np.asarray(Image.open(io.BytesIO(files["stain"][0])))
    tifffile.imwrite(buffer, pixels, tile=(256, 256), resolution=(_PIXELS_PER_CM,) * 2, resolutionunit="CENTIMETER")
    return {**files, "stain": (buffer.getvalue(), ".tiff")}
