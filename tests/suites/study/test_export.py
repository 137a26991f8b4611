import json
import shutil
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
import shapely
from scipy.spatial.transform import Rotation

import overread
from overread.api.sharing import export
from overread.core.artefacts import Artefacts
from overread.core.benchmark import Benchmark, Item
from overread.core.episode import CallStep, Episode, Shown
from overread.errors import InputError
from overread.imaging.geometry import Grid
from overread.imaging.masks import read_markups, read_mask
from overread.imaging.outlines import read_outline
from overread.imaging.slides import Slide
from overread.imaging.volume import Mask
from overread.imaging.volumes import read_volume
from overread.suites.study.export import files_for
from overread.suites.study.export_formats import segmentation
from overread.suites.study.types import StudyCase, StudyReference, StudySettings
from tests.conftest import absent
from tests.support.benchmarks import write_lines
from tests.support.slides import write_asap, write_slide
from tests.support.studies import (
    AFFINE,
    IN_LARGE,
    IN_SMALL,
    LARGE,
    at,
    findings_benchmark,
    import_studies,
    lesions,
    one_study,
    score_one,
    write_nifti,
)


@pytest.fixture
def slicer():
    if not find_spec("slicer_core"):
        absent('the "slicer" extra is not installed')
    return import_module("slicer_core")


@pytest.fixture
def scene(slicer):
    scene, logic = slicer.vtkMRMLScene(), slicer.vtkSlicerMarkupsLogic()
    scene.AddNewNodeByClass("vtkMRMLSelectionNode")
    logic.SetMRMLScene(scene)
    yield scene, logic
    logic.SetMRMLScene(None)


def matrix_of(getter):
    from vtkmodules.vtkCommonMath import vtkMatrix4x4

    getter(matrix := vtkMatrix4x4())
    return np.reshape([matrix.GetElement(*place) for place in np.ndindex(4, 4)], (4, 4))


def loaded_segment(scene, path):
    """The name and the voxels of a file's one segment, as Slicer reads them."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    node, storage = (scene.AddNewNodeByClass(f"vtkMRMLSegmentation{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(path))
    assert storage.ReadData(node) and node.GetSegmentation().GetNumberOfSegments() == 1
    segment = node.GetSegmentation().GetNthSegment(0)
    image = segment.GetRepresentation("Binary labelmap")
    if image.IsEmpty():
        return segment.GetName(), None
    inside = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F")
    affine = matrix_of(image.GetImageToWorldMatrix)
    affine[:, 3] = affine @ [*image.GetExtent()[::2], 1]
    return segment.GetName(), Mask(inside == segment.GetLabelValue(), Grid(inside.shape, affine))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_slicer_loads_the_evidence_and_the_reference_in_place_on_a_real_oblique_mr(slicer, scene, data, tmp_path):
    (scene, logic), source = scene, data / "soft-tissue-sarcoma-dicom/STS_001/MR_T2"
    row = {"id": "s", "label": "sarcoma", "T2": source / "image", "mask": source / "mask", "roi": "GTV_Mass"}
    image = read_volume(source / "image")
    truth = read_mask(source / "mask", image, roi="GTV_Mass")
    r, a, s = point = truth.deepest_point()
    score_one(import_studies(tmp_path, [row]), "sarcoma", at(point, coronal=a + 3))
    [folder] = export(tmp_path / "run", out=tmp_path / "out")
    assert names(folder) == ["README.txt", "agent-evidence.mrk.json", "reference.seg.nrrd"]

    assert logic.LoadMarkups(str(folder / "agent-evidence.mrk.json"))
    [fiducial], planes = (list(scene.GetNodesByClass(f"vtkMRMLMarkups{kind}Node")) for kind in ("Fiducial", "Plane"))
    loaded = np.array(fiducial.GetNthControlPointPositionWorld(0))
    assert loaded == pytest.approx(point, abs=1e-6) and fiducial.GetNthControlPointDescription(0) == "sarcoma"
    for plane, (name, axis, position) in zip(
        planes, [("axial", 2, s), ("coronal", 1, a + 3), ("sagittal", 0, r)], strict=True
    ):
        assert name in plane.GetNthControlPointLabel(0) and plane.GetIsPlaneValid()
        assert np.abs(plane.GetNormalWorld()) == pytest.approx(np.eye(3)[axis])
        assert plane.GetCenterWorld()[axis] == pytest.approx(position) and min(plane.GetSize()) > 200

    name, segment = loaded_segment(scene, folder / "reference.seg.nrrd")
    assert name == "Reference" and segment.points_ras == pytest.approx(truth.points_ras, abs=1e-4)

    # Slicer reads the DICOM files that the note names, so nothing of ours places this volume.
    listed = [line.strip() for line in (folder / "README.txt").read_text().splitlines() if str(source) in line]
    volume, storage = (
        scene.AddNewNodeByClass(f"vtkMRML{kind}Node") for kind in ("ScalarVolume", "VolumeArchetypeStorage")
    )
    storage.SetFileName(listed[0])
    assert len(listed) == 40 and storage.ReadData(volume)
    indices = np.c_[[loaded, *segment.points_ras[::997]], np.ones(len(segment.points_ras[::997]) + 1)]
    indices = (indices @ matrix_of(volume.GetRASToIJKMatrix).T)[:, :3]
    assert indices == pytest.approx(np.rint(indices), abs=0.01)
    values = [volume.GetImageData().GetScalarComponentAsDouble(*voxel, 0) for voxel in np.rint(indices).astype(int)]
    assert values == image.sample([point, *truth.points_ras[::997]], linear=False).tolist()


def test_slicer_loads_an_agents_mask_and_the_note_names_its_own_series(scene, tmp_path):
    write_nifti(tmp_path / "ct.nii", lesions())
    write_nifti(tmp_path / "pet.nii", lesions(LARGE), AFFINE + np.eye(4, k=3) * 100)
    bench = import_studies(tmp_path, [{"id": "s", "label": "x", "CT": "ct.nii", "PET": "pet.nii"}])

    def agent(environment):
        environment.call("segment_threshold", series="PET", lower=0.5, upper=2)
        environment.submit("x")

    overread.run(bench, agent=agent, out=tmp_path / "run", options={"track": "B"})
    [folder] = export(tmp_path / "run", out=tmp_path / "out")
    [file] = folder.glob("agent-*.seg.nrrd")
    _, mask = loaded_segment(scene[0], file)
    assert mask.centroid == pytest.approx((120, 10, 26)) and mask.volume_ml == pytest.approx(1.2**3)
    assert "1.73 ml.\n    Open it on: PET\n" in (folder / "README.txt").read_text()


@pytest.mark.parametrize("positions", [None, np.array([0, 1, 2, 4.3, 5, 8])], ids=["even", "uneven"])
def test_slicer_loads_a_sheared_and_mirrored_mask_in_place(scene, tmp_path, positions):
    affine, random = np.eye(4), np.random.default_rng(0)
    affine[:3, :3] = Rotation.from_euler("xyz", [0.3, 0.5, 1]).as_matrix() @ [[1, 0, 0], [0, -1, 0.6], [0, 0, 2]]
    affine[:3, 3] = 100, -30, 5
    mask = Mask(random.random((7, 8, 6)) < 0.4, Grid((7, 8, 6), affine, positions))
    (tmp_path / "m.seg.nrrd").write_bytes(segmentation(mask, "lésion\n1", (1, 2, 3)))
    name, loaded = loaded_segment(scene[0], tmp_path / "m.seg.nrrd")
    points = mask.grid.ras_of(np.argwhere(np.ones((7, 8, 6))) + random.uniform(-0.4, 0.4, (336, 3)))
    assert name == "lésion 1" and (loaded.contains(points) == mask.inside.ravel()).all()
    assert loaded.volume_ml == pytest.approx(mask.volume_ml, rel=0.01)


def test_slicer_loads_findings_measurements_missed_lesions_and_the_earlier_studys_alignment(scene, tmp_path):
    (scene, logic), bench = scene, Benchmark(findings_benchmark(tmp_path))
    item = next(item for item in bench.items(StudyCase, StudyReference) if item.reference.source_id == "s")
    moved = np.eye(4)
    moved[:3] = np.c_[Rotation.from_euler("xyz", [0.1, 0.2, 0.3]).as_matrix(), (5, -6, 7)]
    item = Item(item.case, item.reference.model_copy(update={"true_transforms": {"before": moved}}))
    findings = [{"point_ras_mm": [*IN_LARGE], "diameter_mm": 12, "confidence": 0.9}, {"point_ras_mm": [1, 2, 3]}]
    lines = [{"series": "CT", "ends": [[14, 11, 27], [26, 11, 27]], "length_mm": 12}, {"ends": "damaged"}]
    calls = [CallStep(turn=1, tool="measure", arguments={}, result=Shown(text="", facts={"line": it})) for it in lines]
    episode = Episode(assignment="s", ending="submitted", steps=calls, submission={"findings": findings})
    settings = StudySettings.model_validate(bench.manifest.settings)
    for name, content in files_for(episode, item, bench.files, Artefacts(tmp_path), settings).items():
        (tmp_path / name).write_bytes(content)
        assert not name.endswith(".mrk.json") or logic.LoadMarkups(str(tmp_path / name))

    nodes = list(scene.GetNodesByClass("vtkMRMLMarkupsFiducialNode"))
    points = {node.GetNthControlPointLabel(0): tuple(node.GetNthControlPointPositionWorld(0)) for node in nodes}
    assert points["F1 hit on L1: 12 mm, confidence 0.9"] == IN_LARGE
    assert points["F2 false: no size, confidence 1"] == (1, 2, 3) and points["L2 missed: 7.31 mm"] == IN_SMALL
    assert len({node.GetDisplayNode().GetGlyphTypeAsString() for node in nodes}) == len(nodes) == 5
    [line] = scene.GetNodesByClass("vtkMRMLMarkupsLineNode")
    assert line.GetLineLengthWorld() == pytest.approx(12) and line.GetNthControlPointPositionWorld(0)[0] == 14
    _, missed = loaded_segment(scene, tmp_path / "reference-missed.seg.nrrd")
    assert missed.inside.sum() == 3**3 and missed.centroid == pytest.approx(IN_SMALL)

    transform, storage = (scene.AddNewNodeByClass(f"vtkMRMLTransform{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(tmp_path / "reference-1-before.tfm"))
    assert storage.ReadData(transform)
    # Applied to the earlier study, it brings that study's points to their places in the later one.
    assert matrix_of(transform.GetMatrixTransformToParent) @ moved == pytest.approx(np.eye(4), abs=1e-9)


def test_slicer_loads_an_empty_mask_as_an_empty_segment(scene, tmp_path):
    empty = Mask(np.zeros((3, 3, 3), bool), Grid((3, 3, 3), np.eye(4)))
    (tmp_path / "m.seg.nrrd").write_bytes(segmentation(empty, "nothing", (1, 2, 3)))
    name, loaded = loaded_segment(scene[0], tmp_path / "m.seg.nrrd")
    assert name == "nothing" and (loaded is None or not loaded.inside.any())


@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_our_reader_agrees_with_slicer_on_a_rotated_box_that_slicer_saved(scene, tmp_path, system):
    from vtkmodules.vtkCommonTransforms import vtkTransform

    roi, turn = scene[0].AddNewNodeByClass("vtkMRMLMarkupsROINode"), vtkTransform()
    roi.SetCenter(4, -7, 9)
    roi.SetSize(10, 24, 40)
    turn.RotateWXYZ(40, 1, 2, 3)
    roi.ApplyTransform(turn)
    storage = scene[0].AddNewNodeByClass("vtkMRMLMarkupsROIJsonStorageNode")
    storage.SetFileName(str(tmp_path / "box.mrk.json"))
    getattr(storage, f"Use{system}On")()
    assert storage.WriteData(roi)
    [markup] = read_markups(tmp_path / "box.mrk.json")
    corners = (np.argwhere(np.ones((2, 2, 2))) - 0.5) * (10, 24, 40) + (4, -7, 9)
    expected = np.array([turn.TransformPoint(corner) for corner in corners])
    assert np.linalg.norm(markup.box.corners_ras[:, None] - expected, axis=-1).min(axis=0).max() < 1e-3
    image = read_volume(write_nifti(tmp_path / "a.nii", lesions()))
    points = image.grid.ras_of(np.argwhere(image.values == 0))
    inside = [bool(roi.IsPointInROIWorld(point)) for point in points.tolist()]
    assert sum(inside) > 1000 and read_mask(tmp_path / "box.mrk.json", image).contains(points).tolist() == inside


def test_on_a_slide_positions_count_from_the_scanned_corner_and_read_back(tmp_path):
    write_slide(tmp_path / "a.tif", np.full((512, 512, 3), 200, np.uint8))
    squares = [
        [(low, low), (high, low), (high, high), (low, high)] for low, high in ((100, 200), (120, 140), (300, 310))
    ]
    write_asap(tmp_path / "a.xml", {"Tumor": squares[::2], "Exclusion": squares[1:2]})
    bench = Benchmark(import_studies(tmp_path, [{"id": "s", "label": "tumour", "HE": "a.tif", "mask": "a.xml"}]))
    [item], bounds = bench.items(StudyCase, StudyReference), (40, 30, 400, 400)
    case = item.case.model_copy(update={"series": (item.case.main_series.model_copy(update={"bounds_px": bounds}),)})
    submission = {"answer": "tumour", "evidence": {"points_px": [[150.5, 110], [305, 301]]}}
    episode = Episode(assignment=case.id, ending="submitted", submission=submission)
    settings = StudySettings.model_validate(bench.manifest.settings)
    made = files_for(episode, Item(case, item.reference), bench.files, Artefacts(tmp_path), settings)

    points = shapely.from_geojson(made["agent-evidence.geojson"])
    assert shapely.get_coordinates(points).tolist() == [[110.5, 80], [265, 271]]
    assert json.loads(made["agent-evidence.geojson"])["features"][0]["properties"]["name"] == "Point 1: tumour"
    assert shapely.from_geojson(made["reference.geojson"]).bounds == (60, 70, 270, 280)
    (tmp_path / "back.geojson").write_bytes(made["reference.geojson"])
    outer, hole, other = map(shapely.Polygon, squares)
    assert read_outline(tmp_path / "back.geojson", Slide(None, bounds)).shape.equals((outer - hole) | other)
    assert str(tmp_path / "a.tif") in made["README.txt"].decode()


def test_a_qpdata_mask_is_refused_with_the_conversion_step(cli, tmp_path):
    write_slide(tmp_path / "a.tif", np.full((512, 512, 3), 200, np.uint8))
    (tmp_path / "a.qpdata").write_bytes(b"\xac\xed\x00\x05t\x00\x13Data file version 3")
    with pytest.raises(InputError, match=r"a\.qpdata.*QuPath's own format.*Export objects as GeoJSON"):
        import_studies(tmp_path, [{"id": "s", "label": "x", "HE": "a.tif", "mask": "a.qpdata"}])


@pytest.fixture
def run(tmp_path):
    score_one(one_study(tmp_path), "tumour", at(IN_LARGE))
    return tmp_path / "run"


def test_the_command_writes_files_that_our_own_readers_read_back(cli, run, tmp_path):
    result = cli("export", run, "--out", tmp_path / "out", "--case", "s", "--json")
    assert json.loads(result.stdout) == {"folders": [str(folder := tmp_path / "out/s-r0")]}
    assert read_markups(folder / "agent-evidence.mrk.json")[0].points_ras == (IN_LARGE,)
    assert read_mask(folder / "reference.seg.nrrd", read_volume(tmp_path / "ct.nii.gz")).inside.sum() == 6**3 + 3**3
    assert cli("export", run, "--out", tmp_path / "out", "--case", "t").exit_code == 2


def test_exporting_again_is_harmless_and_never_replaces_a_changed_file(run, tmp_path):
    [folder] = export(run, out=tmp_path / "out")
    assert export(run, out=tmp_path / "out") == [folder]
    (folder / "reference.seg.nrrd").write_text("corrected")
    (folder / "README.txt").unlink()
    with pytest.raises(InputError, match=r"reference\.seg\.nrrd: exists and differs"):
        export(run, out=tmp_path / "out")
    assert (folder / "reference.seg.nrrd").read_text() == "corrected" and not (folder / "README.txt").exists()


def test_evidence_is_exported_after_the_benchmark_and_the_images_have_moved(run, tmp_path):
    (tmp_path / "ct.nii.gz").unlink()
    [folder] = export(run, out=tmp_path / "out", benchmark=shutil.move(tmp_path / "bench", tmp_path / "moved"))
    assert len(names(folder)) == 3 and "Not available here" in (folder / "README.txt").read_text()


def test_any_source_id_gets_a_folder_of_its_own_inside_the_output(tmp_path):
    ids = ["../a", "a", "A", "..", "b/c", "x" * 300]
    rows = [
        {"id": name, "label": "x", "MR": write_nifti(tmp_path / f"{n}.nii", lesions() + n)}
        for n, name in enumerate(ids)
    ]
    answers = write_lines(tmp_path / "answers.jsonl", [{"id": name, "answer": "x"} for name in ids])
    overread.score(import_studies(tmp_path, rows), answers, out=tmp_path / "run")
    folders = export(tmp_path / "run", out=tmp_path / "out")
    assert len({folder.name.casefold() for folder in folders}) == 6 and "b_c-r0" in names(tmp_path / "out")
    assert all(folder.parent == tmp_path / "out" and names(folder) == ["README.txt"] for folder in folders)


def test_each_finished_repeat_is_exported(tmp_path):
    overread.run(one_study(tmp_path), agent="oracle", out=tmp_path / "run", repeats=3)
    next((tmp_path / "run/episodes").glob("*-r1.json")).unlink()
    assert [folder.name for folder in export(tmp_path / "run", out=tmp_path / "out")] == ["s-r0", "s-r2"]
