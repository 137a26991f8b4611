import json
from xml.etree import ElementTree

import pytest
from PIL import Image

from overread import InputError
from overread.compiler.sources import discover, read

BOX = (4, 5, 14, 20)


def boxes(unit, name):
    return [box for entry in unit.entries for box in entry.boxes.get(name, ())]


@pytest.mark.parametrize("cell", ["a/007.png", "A\\007.PNG", "007", "7", "7.0", "D:\\old\\a\\007.png", "007.dcm"])
def test_an_image_is_found_however_it_is_named(profile, draw, folder, cell):
    image = draw("a/007.png")
    draw("masks/007.png", BOX)
    assert profile("image,label", f"{cell},x", images=folder).units[0].image == image


def test_a_name_that_fits_two_files_or_another_folder_gives_no_image(profile, draw, folder):
    for name in ("benign/1.png", "malignant/1.png", "malignant/2.png"):
        draw(name)
    found = profile("image,label", "1.png,x", "benign/2.png,x", images=folder)
    assert [unit.image for unit in found.units] == [None, None]
    assert "could be any of benign/1.png, malignant/1.png" in found.units[0].problem
    assert f"2 of 2 rows have no image under {folder}." in found.notes


def test_a_folder_that_no_column_names_is_refused(profile, draw, folder):
    draw("1.png")
    with pytest.raises(InputError, match="--column image="):
        profile("age,label", "1,x", "2,y", images=folder)


def test_folders_give_a_label_away(profile, draw, folder):
    rows = [(f"{'bm'[n % 2]}/{n}.png", ("benign", "malignant")[n % 2], "LR"[n // 4]) for n in range(8)]
    for row in rows:
        draw(row[0])
    fields = profile("image,label,side", *map(",".join, rows), images=folder).fields
    assert (fields["label"].in_file_names, fields["side"].in_file_names) == (True, False)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("xmin,ymin,xmax,ymax", "4,5,14,20"),
        ("box_y0,box_y1,box_x0,box_x1", "5,20,4,14"),
        ("x,y,width,height", "4,5,10,15"),
        ("x_center,y_center,w,h", "9,12.5,10,15"),
        ("left,top,right,bottom", "0.1,0.16666667,0.35,0.66666667"),
        ("bbox_xyxy", '"(4, 5, 14, 20)"'),
        ("boxes", "\"[{'x': 4, 'y': 5, 'width': 10, 'height': 15}]\""),
    ],
)
def test_headers_tell_a_box_format(profile, draw, folder, header, cells):
    draw("a.png")
    found = profile(f"image,{header}", f"a.png,{cells}", images=folder)
    assert boxes(found.units[0], list(found.fields)[1]) == [BOX]


def test_the_image_size_tells_a_box_format(profile, draw, folder):
    draw("a.png")
    assert boxes(profile("image,bbox", "a,20 10 35 25", images=folder).units[0], "bbox") == [(20, 10, 35, 25)]


def test_an_ambiguous_box_format_is_left_open_until_explained(profile):
    found = profile("image,bbox", "a,4 5 10 15")
    assert (found.fields["bbox"].kind, boxes(found.units[0], "bbox")) == ("box", [])
    assert "Set its `format`" in found.notes[0]
    assert boxes(profile("image,bbox", "a,4 5 10 15", explain={"bbox": "xywh"}).units[0], "bbox") == [BOX]


def test_boxes_are_not_put_on_a_resized_image(profile, draw, folder):
    draw("a.png")
    found = profile("image,width,height,xmin,ymin,xmax,ymax", "a,80,60,4,5,14,20", images=folder)
    assert not found.units[0].entries[0].boxes
    assert "another size" in found.notes[0]


@pytest.mark.parametrize(
    "style",
    [
        {"ink": 1},
        {"mode": "RGBA", "ground": (0, 0, 0, 255), "ink": (255, 0, 0, 255)},
        {"mode": "RGBA", "ground": (255, 255, 255, 0), "ink": (255, 255, 255, 255)},
        {"mode": "RGBA", "ground": (0, 0, 0, 0), "ink": (0, 0, 0, 255)},
    ],
)
def test_a_mask_gives_a_tight_box_without_its_specks(profile, draw, folder, style):
    draw("a.png")
    draw("m.png", BOX, (30, 2, 31, 3), **style)
    unit = profile("image,mask", "a.png,m.png", images=folder).units[0]
    assert (boxes(unit, "mask"), unit.findings) == ([BOX], 1)


def test_findings_are_counted_from_masks(profile, draw, folder):
    for name in "abcde":
        draw(f"{name}.png")
    draw("two.png", BOX, (20, 5, 30, 20))
    draw("none.png")
    draw("small.png", BOX, size=(20, 30))
    rows = ["a.png,two.png", "b.png,none.png", "c.png,", "d.png,small.png", "e.png,e.png"]
    units = profile("image,mask", *rows, images=folder).units
    assert [(unit.findings, unit.values("mask")) for unit in units[:3]] == [(2, ["present"]), (0, ["absent"]), (1, [])]
    assert units[3].problem == "small.png is 20 x 30, but its image is 40 x 30"
    assert units[4].values("mask") == []


def test_rows_that_share_a_mask_do_not_lend_it_their_labels(profile, draw, folder):
    draw("a.png")
    draw("a_mask.png", BOX)
    unit = profile("image,label", "a,cyst", "a,scar", images=folder).units[0]
    assert [entry.cells.get("label") for entry in unit.entries if entry.boxes] == [None]
    assert unit.findings == 2


def test_without_images_mask_columns_still_count(profile):
    found = profile("image,mask,mask_other", "a.png,a1.png,a2.png&a3.png", "b.png,b1.png,", "c.png,,")
    assert [(unit.image, unit.problem, unit.findings) for unit in found.units] == [(None, "", n) for n in (3, 1, 1)]
    assert (found.fields["mask"].counts, found.fields["mask_other"].marks) == ({"present": 2}, "other findings")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("benign/benign (1).png", "benign/benign (1)_mask.png"),
        ("train/images/1.jpg", "train/masks/1.png"),
        ("images/train/1.jpg", "labels/train/1.png"),
        ("Images/bus_0001-l.png", "Masks/mask_0001-l.png"),
    ],
)
def test_masks_are_found_by_their_names(profile, draw, folder, image, mask):
    file = draw(image)
    draw(mask, BOX)
    found = profile("id,label", f"{file.stem},x", images=folder)
    (name,) = (name for name, field in found.fields.items() if field.marks == "findings")
    assert [(unit.image, boxes(unit, name)) for unit in found.units] == [(file, [BOX])]


def test_numbered_masks_are_further_findings_and_stay_in_their_split(profile, draw, folder):
    draw("train/a.png"), draw("test/a.png")
    draw("train/a_mask.png", BOX), draw("train/a_mask_1.png", (20, 5, 30, 20))
    found = profile("image,label", "train/a.png,x", "test/a.png,y", images=folder)
    assert [len(boxes(unit, "mask")) for unit in found.units] == [2, 0]


def test_images_with_masks_but_no_row_become_units(profile, draw, folder):
    draw("Task3_Input/ISIC_9.jpg")
    for number in (0, 1):
        draw(f"Task1-2_Input/ISIC_{number}.jpg")
        draw(f"Task1_GroundTruth/ISIC_{number}_segmentation.png", BOX)
        draw(f"Task2_GroundTruth/ISIC_{number}_attribute_globules.png", *[(5, 6, 7, 8), (10, 10, 12, 12)] * number)
    found = profile("image,dx", "ISIC_9,NV", images=folder)
    assert [
        (unit.findings, unit.values("attribute_globules"), boxes(unit, "segmentation")) for unit in found.units
    ] == [
        (1, [], []),
        (1, ["absent"], [BOX]),
        (1, ["present"], [BOX]),
    ]
    assert [found.fields[name].marks for name in ("segmentation", "attribute_globules")] == ["findings", "feature"]


def test_a_mask_does_not_stand_in_for_a_missing_image(profile, draw, folder):
    draw("images/1.png"), draw("masks/1.png", BOX), draw("masks/2.png", BOX)
    assert profile("id,label", "1,x", "2,y", images=folder).units[1].image is None


@pytest.mark.parametrize(
    ("files", "medium"),
    [
        (["t1.nii.gz", "t2.nii.gz", "m.nii.gz"], "volume"),
        (["p/ct/", "p/pet/", "p/rs.dcm"], "volume"),
        (["a.svs", "b.svs", "a.geojson"], "slide"),
    ],
)
def test_volumes_and_slides_are_found_but_not_opened(profile, tmp_path, files, medium):
    for name in files:
        (tmp_path / name).mkdir(parents=True) if name.endswith("/") else (tmp_path / name).touch()
    found = profile("id,first,second,mask,label", f"c1,{','.join(files)},x")
    (unit,) = found.units
    assert (found.layout.medium, unit.id, unit.image, unit.problem) == (medium, "c1", tmp_path / files[0], "")
    assert list(unit.entries[0].files.values()) == [(tmp_path / name,) for name in files]
    assert [field.kind for field in found.fields.values()] == ["identifier", "path", "path", "mask", "category"]


def test_coco_keeps_empty_images_and_notes_a_box_without_area(draw, folder):
    draw("a.png"), draw("b.png")
    document = {
        "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
        "categories": [{"id": 5, "name": "cyst"}],
        "annotations": [{"image_id": 1, "category_id": 5, "bbox": box} for box in ([1, 1, 0, 0], [4, 5, 10, 15])],
    }
    (folder / "boxes.json").write_text(json.dumps(document))
    found = read(discover(folder / "boxes.json"))
    assert [(unit.findings, boxes(unit, "bbox")) for unit in found.units] == [(2, [BOX]), (0, [])]
    assert found.units[0].entries[1].origins["category"].row == 1
    assert "without area" in found.notes[0]


def test_bccd_has_every_object_of_its_files(data):
    found = read(discover(data / "bccd"))
    for unit in found.units:
        objects = ElementTree.parse(unit.entries[0].origins["name"].file).findall("object")
        assert [entry.cells["name"] for entry in unit.entries] == [each.findtext("name") for each in objects]
        x1, y1, x2, y2 = (int(objects[0].findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax"))
        assert boxes(unit, "bndbox")[0] == (x1 - 1, y1 - 1, x2, y2)


def test_breast_workbook(data):
    folder = data / "breast-lesions-usg"
    found = read(discover(next(folder.glob("*.xlsx")), images=folder))
    assert f"156 of 256 rows have no image under {folder}." in found.notes
    # The data set's paper gives these counts.
    assert found.fields["Classification"].counts == {"benign": 154, "malignant": 98, "normal": 4}
    assert found.fields["Shape"].documentation == "BI-RADS descriptor"
    name = "Mask_tumor_filename"
    for entry in (unit.entries[0] for unit in found.units if unit.entries[0].boxes):
        with Image.open(entry.origins[name].file) as mask:
            assert entry.boxes[name] == (mask.getbbox(),)


def test_bus_bra_has_its_published_cases_and_box_format(data):
    found = read(discover(data / "tables/bus_data.csv"))
    assert (len(found.units), len({unit.group for unit in found.units})) == (1875, 1064)
    assert boxes(found.units[0], "BBOX") == [(91, 24, 91 + 103, 24 + 79)]


def test_an_organ_mask_is_no_finding(profile):
    fields = profile("image,lung_mask,lung_nodule_mask", "a.png,l.png,n.png").fields
    assert (fields["lung_mask"].marks, fields["lung_nodule_mask"].marks) == ("feature", "findings")


def test_images_that_were_left_out_of_a_table_stay_out(profile, draw, folder):
    for number in (1, 2):
        draw(f"segmentation/images/{number}.png"), draw(f"segmentation/masks/{number}.png", BOX)
    found = profile("id,label", "1,x", images=folder)
    assert [boxes(unit, "masks") for unit in found.units] == [[BOX]]
    assert "unless `unlisted_images` is set" in found.notes[0]
