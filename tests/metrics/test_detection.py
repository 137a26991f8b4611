import numpy as np
import pytest

from overread.metrics.boxes import Detection, TargetBox, average_precision, box_iou, froc_score, match

BOX = (0, 0, 10, 10)


def test_a_second_box_on_one_object_is_false():
    found = [Detection("a", BOX, 0.4), Detection("a", (0, 0, 10, 8), 0.9)]
    assert match(found, [TargetBox("a", BOX)], 0.5) == ["false", "hit"]


@pytest.mark.parametrize(("height", "outcome"), [(5, "hit"), (4.99, "false")])
def test_the_threshold_is_inclusive_and_areas_have_no_extra_pixel(height, outcome):
    assert match([Detection("a", (0, 0, 10, height), 1)], [TargetBox("a", BOX)], 0.5) == [outcome]


def test_no_class_is_a_wildcard():
    assert match([Detection("abnormality", BOX, 1)], [TargetBox("nodule", BOX)], 0.5) == ["false"]
    assert match([Detection("nodule", BOX, 1)], [TargetBox("abnormality", BOX)], 0.5) == ["false"]


def test_a_crowd_absorbs_boxes_inside_it_and_a_difficult_object_only_boxes_like_it():
    found = [Detection("a", (1, 1, 3, 3), 1), Detection("a", BOX, 1)]
    assert match(found, [TargetBox("a", BOX, "crowd")], 0.5) == ["ignored", "ignored"]
    assert match(found, [TargetBox("a", BOX, "difficult")], 0.5) == ["false", "ignored"]


def test_equal_scores_match_alike_in_any_order():
    targets = [TargetBox("a", BOX), TargetBox("a", (3, 0, 13, 10))]
    found = [Detection("a", (1, 0, 11, 10), 1), Detection("a", (0, 0, 9, 10), 1)]
    assert match(found, targets, 0.5) == match(found[::-1], targets, 0.5)[::-1]


def test_average_precision_on_paper():
    # Hit, false, hit of 4 objects: precision 1 at the 26 recalls to 0.25, and 2/3 at the 25 more to 0.5.
    assert average_precision(np.array([1.0, 2]), np.array([0.0, 1]), 4) == pytest.approx((26 + 25 * 2 / 3) / 101)


def test_froc_on_paper():
    # Two images allow 0.25, 0.5, 1, 2, 4, 8 and 16 false boxes.
    hits, false = np.array([1.0, 2, 3]), np.array([0.0, 1, 5])
    assert froc_score(hits, false, 4, 2) == pytest.approx((1 + 1 + 2 + 2 + 2 + 3 + 3) / 4 / 7)


@pytest.mark.parametrize("seed", range(40))
def test_crowded_boxes_match_as_in_a_plain_search(seed):
    random, iou = np.random.default_rng(seed), (0.1, 0.5, 1)[seed % 3]

    def box():
        x, y, width, height = random.integers(1, 4, 4).tolist()
        return str(random.integers(2)), (x, y, x + width, y + height)

    def overlap(found, target):
        return box_iou(found.box, target.box) * (found.label == target.label)

    targets = [TargetBox(*box(), "difficult" if random.random() < 0.2 else None) for _ in range(12)]
    found = [Detection(*box(), random.integers(3) / 2) for _ in range(30)]
    free, expected = [target for target in targets if not target.ignored], {}
    best = [max(overlap(one, target) for target in free) for one in found]
    for row in sorted(range(30), key=lambda n: (-found[n].score, -best[n], found[n].box)):
        share, place = max(((overlap(found[row], target), n) for n, target in enumerate(free)), default=(0, 0))
        ignored = any(overlap(found[row], target) >= iou for target in targets if target.ignored)
        expected[row] = "hit" if share >= iou else "ignored" if ignored else "false"
        if share >= iou:
            del free[place]
    assert dict(enumerate(match(found, targets, iou))) == expected
