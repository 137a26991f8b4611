"""Writes `first-viewer.zip`: generated benchmarks, and runs that call every tool of the viewer's version 1.

It is a record of how the archive was made, with a release that had no other version. Do not run it on a later one.
"""

import json
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import overread
from tests.support.slides import write_asap, write_slide
from tests.support.studies import AFFINE, IN_LARGE, LARGE, at, drive, import_studies, lesions, write_nifti

REFUSED = [("no_such_tool", {}), ("pan", {"x": 1200, "y": 5}), ("zoom", {"factor": 2, "x": 5}), ("measure", {"z": 1})]
LINE = {"x1": 100, "y1": 100, "x2": 400, "y2": 300}
CALLS = {
    "volumes-A": [
        ("list_series", {}),
        ("jump", {"point_ras_mm": IN_LARGE}),
        ("point_to_ras", {"x": 30, "y": 46}),  # The lesion's place in pixels.
        ("view", {"plane": "all"}),
        ("zoom", {"factor": 2, "x": 300, "y": 300}),
        ("pan", {"x": 400, "y": 400, "frame": 4}),
        ("scroll", {"slices": -2}),
        ("window", {"preset": "ct_bone"}),
        ("fuse", {"series": "PET"}),
        ("window", {"preset": "pet_auto"}),
        ("probe", {"x": 500, "y": 500}),
        ("contact_sheet", {"slices": 3}),
        ("point_to_ras", {"x": 900, "y": 900}),
        ("side_by_side", {"series": "MR"}),
        ("measure", LINE),
        ("select_series", {"series": "PET"}),
        ("window", {"width": 4, "level": 2}),
        ("window", {"preset": "auto"}),
        ("window", {"preset": "other"}),
        ("window", {"series": "PET"}),
        ("contact_sheet", {"plane": "coronal"}),
        ("zoom", {"factor": 2, "frame": 1}),
        *REFUSED,
    ],
    "volumes-B": [
        ("segment_threshold", {"lower": 150}),
        ("segment_from_seed", {"series": "PET", "point_ras_mm": IN_LARGE, "fraction_of_max": 0.41}),
        ("measure_lesions", {"mask": "mask1"}),
        ("region_statistics", {"mask": "mask1", "series": "PET"}),
        ("mip", {"series": "PET"}),
        ("point_to_ras", {"x": 5, "y": 5}),
        ("mip", {"preset": "auto"}),
        ("register", {"fixed": "CT", "moving": "MR"}),
        ("register", {"fixed": "CT"}),
        ("resample", {"transform": "transform1"}),
        ("check_fusion", {"first": "CT", "second": "R1_MR"}),
        ("hide_layer", {"layer": "R1_MR"}),
        ("show_layer", {"layer": "R1_MR"}),
        ("list_layers", {}),
        *REFUSED,
    ],
    "volumes-C": [("zoom", {"factor": 2})],
    "slides-B": [
        ("zoom", {"factor": 2, "x": 300, "y": 300}),
        ("pan", {"direction": "right"}),
        ("jump", {"point_px": [60, 60]}),
        ("point_to_pixels", {"x": 64, "y": 64}),
        ("measure", LINE),
        ("select_series", {"series": "IHC"}),
        ("overview", {}),
        ("detect_tissue", {}),
        ("hide_layer", {"layer": "tissue_IHC"}),
        ("show_layer", {"layer": "tissue_IHC"}),
        ("list_layers", {}),
        *REFUSED,
    ],
    "slides-C": [("overview", {})],
}
CALLS["slides-A"] = [*CALLS["slides-B"][:5], *REFUSED]


def make_volumes(folder):
    body, lesion = lesions(np.s_[2:38, 8:34, 4:38]).astype(np.int16), lesions(LARGE).astype(np.int16)
    write_nifti(folder / "ct.nii.gz", 1040 * body + 160 * lesion - 1000)
    write_nifti(folder / "pet.nii.gz", body + 5 * lesion + 40 * lesions(np.s_[18:22, 18:22, 6:10]))
    write_nifti(folder / "mr.nii.gz", 300 * body + 200 * lesion, AFFINE + np.eye(4, k=3) * 3)
    write_nifti(folder / "mask.nii.gz", lesions(LARGE))
    row = {"id": "s", "label": "tumour", "CT": "ct.nii.gz", "PET": "pet.nii.gz", "MR": "mr.nii.gz"}
    row |= {"mask": "mask.nii.gz", "mask_series": "CT"}
    return import_studies(folder, [row], options=["normal", "tumour"], negative=["normal"], copy_files=True)


def make_slides(folder, microns_per_pixel=0.5):
    pixels = np.full((256, 256, 3), 245, np.uint8)
    pixels[20:230, 20:230], pixels[40:80, 40:80] = (220, 150, 200), (90, 40, 120)
    write_slide(folder / "he.tif", pixels, microns_per_pixel=microns_per_pixel)
    write_slide(folder / "ihc.tif", pixels[::-1])
    write_asap(folder / "outline.xml", {"tumor": [[(40, 40), (80, 40), (80, 80), (40, 80)]]})
    row = {"id": "s", "label": "tumour", "HE": "he.tif", "IHC": "ihc.tif", "mask": "outline.xml", "mask_series": "HE"}
    return import_studies(folder, [row], options=["normal", "tumour"], copy_files=True)


def agent_for(name):
    def agent(environment):
        _ = environment.brief
        results = [environment.call(tool, **arguments) for tool, arguments in CALLS[name]]
        point = results[2].data["point_ras_mm"] if name == "volumes-A" else IN_LARGE
        environment.submit("tumour", evidence=at(point) if "volumes" in name else {"points_px": [[60, 60]]})

    return agent


def offered(environment):
    return {tool.name: [tool.description, tool.schema] for tool in environment.tools}


def main(target):
    with TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        root, tools = Path(scratch), {}
        for kind, make in (("volumes", make_volumes), ("slides", make_slides)):
            (root / kind).mkdir()
            bench = make(root / kind)
            for track in "ABC":
                name, options = f"{kind}-{track}", {"track": track, "image_size": 128}
                budget = overread.Budget(max_turns=40)
                overread.run(bench, agent=agent_for(name), out=root / kind / track, options=options, budget=budget)
                tools[name] = drive(bench, offered, **options)
        overread.run(bench, agent="baseline", out=root / "slides/baseline", options={"image_size": 128}, repeats=2)
        overread.bundle(root / "slides/A", out=root / "slides/A.zip")
        archive.writestr("tools.json", json.dumps(tools, indent=1))
        for path in sorted(path for path in root.rglob("*") if path.is_file()):
            name = path.relative_to(root)
            if (len(name.parts) > 2 or path.suffix == ".zip") and path.name not in (
                "report.html",
                "agent-modules.json",
            ):
                archive.write(path, name)


if __name__ == "__main__":
    main(sys.argv[1])
