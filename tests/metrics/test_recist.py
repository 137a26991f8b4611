import pytest

from overread.metrics.recist import Sums, response, sums_error_mm, sums_of, target_lesions


@pytest.mark.parametrize(
    ("prior", "current", "category"),
    [
        (100, 70, "partial response"),
        (100, 70.1, "stable disease"),
        (33, 23.1, "partial response"),  # 0.7 * 33 is under 23.1 in floating point.
        (100, 119.9, "stable disease"),
        (100, 120, "progressive disease"),
        (20, 24.9, "stable disease"),  # Over 20%, but under 5 mm.
        (20, 25, "progressive disease"),
        (20, 0, "partial response"),  # Only lesions that are no targets remain.
    ],
)
def test_categories_at_their_thresholds(prior, current, category):
    assert response(Sums(prior, current), new_lesion=False, remaining=True) == category


def test_a_new_lesion_is_progression_even_if_all_others_are_gone():
    assert response(Sums(20, 0), new_lesion=False, remaining=False) == "complete response"
    assert response(Sums(20, 0), new_lesion=True, remaining=False) == "progressive disease"


def test_targets_are_the_five_longest_that_are_measurable():
    assert target_lesions([10, 9.9, 30, 11, 12, 13, 14], slice_mm=5) == [2, 6, 5, 4, 3]
    assert target_lesions([10, 9.9, 14], slice_mm=5) == [2, 0]
    assert target_lesions([10, 13.9, 14], slice_mm=7) == [2]


def test_parts_add_up_and_merged_lesions_count_once():
    # 0 split in two, 1 and 2 merged, 3 vanished, 4 is no target, and the last is new.
    origins = [{0}, {0}, {1, 2}, {4}, set()]
    assert sums_of([30, 20, 15, 12, 8], [9, 7, 33, 8, 6], origins, [0, 1, 2, 3]) == (77, 49)


@pytest.mark.parametrize("truth", [Sums(40, 0), Sums(40, 90)])
@pytest.mark.parametrize("said", [0, 35, 1e9])
def test_leaving_a_sum_out_never_helps(truth, said):
    assert sums_error_mm(truth, said, said) <= sums_error_mm(truth, said, None) <= sums_error_mm(truth, None, None)
    assert sums_error_mm(truth, None, None) == max(truth)
