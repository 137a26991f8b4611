import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from overread import import_benchmark
from overread.errors import InputError
from overread.suites.research.tracks.detection import TRACK
from tests.support.track_cohort import Cohort

CLASSES = ["Platelets", "RBC", "WBC"]
BOX = {"class": "RBC", "x1": 1, "y1": 1, "x2": 9, "y2": 9}


@pytest.fixture(scope="module")
def bccd(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bccd") / "benchmark"
    import_benchmark("voc", data / "bccd", out=folder)
    return Cohort(folder)


def file_of(*boxes):
    return json.dumps({"boxes": boxes}).encode()


def noisy(cohort, seed, decimals=15):
    """For each case, shifted, repeated, dropped and misnamed copies of its reference boxes."""
    random, cases = np.random.default_rng(seed), []
    for item in cohort.items:
        cases.append([])
        for true in item.reference.truth["boxes"]:
            for _ in range(random.integers(3)):
                x1, y1, x2, y2 = np.clip(true["box"] + random.normal(0, 9, 4), 0, [640, 480] * 2).tolist()
                label = true["label"] if random.random() < 0.9 else random.choice(CLASSES)
                if x1 < x2 and y1 < y2:
                    score = round(random.random(), decimals)
                    cases[-1].append({"class": label, "x1": x1, "y1": y1, "x2": x2, "y2": y2, "score": score})
    return cases


def coco_of(cases):
    entries = [(image, *entry) for image, entries in enumerate(cases) for entry in entries]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(cases))],
        "categories": [{"id": number} for number in range(3)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": CLASSES.index(label), "area": 1, **more}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
            for n, (image, label, (x1, y1, x2, y2), more) in enumerate(entries, start=1)
        ],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("crowds", [False, True])
def test_map_matches_pycocotools_on_real_boxes(bccd, crowds):
    cohort, cases = Cohort(bccd.files._root), noisy(bccd, 0)
    truths = [item.reference.truth["boxes"] for item in cohort.items]
    for box in (box for boxes in truths for box in boxes[1::5] if crowds):
        box["ignored"] = "crowd"
    true = [[(b["label"], b["box"], {"iscrowd": int("ignored" in b)}) for b in boxes] for boxes in truths]
    said = [[(b["class"], (b["x1"], b["y1"], b["x2"], b["y2"]), {"score": b["score"]}) for b in c] for c in cases]
    peer = COCOeval(coco_of(true), coco_of(said), "bbox")
    peer.params.iouThrs, peer.params.areaRng = np.array([0.5]), [[0, 1e10]]
    peer.evaluate()
    peer.accumulate()
    expected = peer.eval["precision"][0, :, :, 0, -1].mean(axis=0)
    marked = cohort.mark([file_of(*boxes) for boxes in cases])
    values = cohort.values(marked)
    assert [values[f"ap_{name.lower()}"] for name in CLASSES] == pytest.approx(expected, abs=1e-6)
    assert [values["task"], cohort.track.published(marked)] == pytest.approx([expected.mean()] * 2, abs=1e-6)
    assert 0.1 < values["task"] < 0.9


def test_the_oracle_is_perfect_and_no_output_earns_nothing(bccd):
    marked = bccd.mark(bccd.perfect())
    assert set(bccd.values(marked).values()) == {1.0}
    assert bccd.track.published(marked) == 1
    assert bccd.track.method_fits(marked)[0]
    assert set(bccd.values(bccd.mark([None] * 150)).values()) == {0.0}


def test_tied_scores_do_not_depend_on_the_order_of_cases_or_boxes(bccd):
    cases = noisy(bccd, 1, decimals=0)
    forwards = bccd.mark([file_of(*boxes) for boxes in cases])
    backwards = bccd.mark([file_of(*boxes[::-1]) for boxes in cases])[::-1]
    assert bccd.values(forwards) == bccd.values(backwards)


def test_repeats_are_averaged_and_not_merged(bccd):
    first, second = bccd.mark(bccd.perfect(), 0), bccd.mark([file_of(*boxes) for boxes in noisy(bccd, 2)], 1)
    assert bccd.values(first + second) == pytest.approx({k: (1 + v) / 2 for k, v in bccd.values(second).items()})


def test_the_published_score_has_a_gate_and_counts_unlisted_classes(bccd):
    perfect = bccd.perfect()
    missing = bccd.mark([None, *perfect[1:]])
    assert bccd.track.published(missing) == 0
    assert 0.95 < bccd.values(missing)["task"] < 1
    extra = bccd.mark([file_of(*json.loads(perfect[0])["boxes"], BOX | {"class": "abnormality"}), *perfect[1:]])
    assert (bccd.values(extra)["task"], bccd.track.published(extra)) == (1, 0.75)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b"\xff\xfe{",
        pytest.param(b"[" * 100_000, id="deep"),
        pytest.param(b'{"boxes": []}' + b" " * (3 << 20), id="huge"),
        pytest.param(file_of(*[BOX] * 1001), id="many"),
        *(
            pytest.param(file_of(BOX | change), id=ascii(change)[:30])
            for change in (
                *({"x1": value} for value in (float("nan"), float("inf"), 10**400, "1", True, None, -1, 9)),
                *({"class": value} for value in (" ", 3, "\ud800")),
                {"x2": 641},
                {"score": 1.1},
            )
        ),
    ],
)
def test_a_malformed_file_is_invalid_and_earns_nothing(bccd, content):
    [marked], [nothing] = bccd.mark([content]), bccd.mark([None])
    assert marked.problem.startswith("prediction.json")
    assert marked.values == nothing.values


ANY = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=4)
BOXES = st.dictionaries(st.sampled_from([*BOX, "score"]), ANY | st.floats(0, 1), max_size=2).map(lambda d: BOX | d)


@given(content=st.binary() | st.lists(BOXES | ANY, max_size=3).map(lambda boxes: file_of(*boxes)))
def test_no_content_makes_the_track_raise(bccd, content):
    marked = bccd.mark([content])
    assert 0 <= bccd.values(marked)["task"] <= 1
    assert 0 <= bccd.track.published(marked) <= 1
    assert bccd.track.method_fits(marked)[1].encode()
    assert bccd.track.panel(bccd.items[0], bccd.outputs([content])[0], bccd.files).pictures


@pytest.mark.parametrize(
    "boxes", [[], [BOX], [BOX | {"class": "person"}], [BOX | {"x1": 0, "y1": 0, "x2": 1, "y2": 1}]]
)
def test_outputs_that_look_at_no_image_do_not_suit(bccd, boxes):
    assert not bccd.track.method_fits(bccd.mark([file_of(*boxes)] * 3))[0]


def test_the_baseline_beats_the_floor(bccd):
    marked = bccd.mark([bccd.baseline(item)["prediction.json"] for item in bccd.items[:15]])
    assert not any(case.problem for case in marked)
    assert bccd.values(marked)["task"] > 2 * bccd.floor() > 0


def test_the_baseline_takes_any_class_names(bccd):
    cohort = Cohort(bccd.files._root)
    cohort.track = TRACK({"classes": ['CD4+ "é"', 'CD4- "é"']})
    [marked] = cohort.mark([cohort.baseline(cohort.items[0])["prediction.json"]])
    assert marked.notes["said"]
    assert len({metric.key for metric in cohort.track.metrics}) == 4


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="name of its own"):
        TRACK({"classes": ["a", "A"]})
    with pytest.raises(InputError, match='no scorer "meteor"'):
        TRACK({"classes": ["a"]}, ["meteor"])
