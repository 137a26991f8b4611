from itertools import pairwise

import pytest

from overread.reading.order import reading_order


def patients_with(*counts):
    return {f"c{patient}-{n}": f"p{patient}" for patient, count in enumerate(counts) for n in range(count)}


def test_each_seed_has_an_order_of_its_own_whatever_the_order_given():
    patients = patients_with(*[1] * 30)
    first, second = reading_order(patients, "Ann"), reading_order(patients, "Bo")
    assert sorted(first) == sorted(second) == sorted(patients) and first != second
    assert reading_order(dict(reversed(patients.items())), "Ann") == first


@pytest.mark.parametrize(
    ("counts", "fewest"), [((2, 2), 0), ((3, 1, 1), 0), ((5, 4, 1, 1), 0), ((4,) * 9, 0), ((6, 1, 1), 3), ((3,), 2)]
)
def test_one_patients_cases_follow_each_other_no_more_often_than_they_must(counts, fewest):
    patients = patients_with(*counts)
    for seed in range(40):
        order = reading_order(patients, str(seed))
        assert sorted(order) == sorted(patients)
        assert sum(patients[one] == patients[other] for one, other in pairwise(order)) == fewest


def test_a_patients_cases_are_spread_over_the_read():
    patients = patients_with(*[2] * 50)
    order = reading_order(patients, "Ann")
    assert min(abs(order.index(f"c{n}-0") - order.index(f"c{n}-1")) for n in range(50)) == 50
