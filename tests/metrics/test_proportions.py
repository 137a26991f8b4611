import numpy as np
import pytest
from scipy.stats import binomtest

from overread.metrics.inference import clustered_share


@pytest.mark.parametrize("hits", [0, 3, 10])
@pytest.mark.parametrize("copies", [1, 4])
def test_copies_of_a_patients_case_leave_wilsons_interval_as_it_is(hits, copies):
    patients = np.repeat(np.arange(10), copies)
    wilson = binomtest(hits, 10).proportion_ci(method="wilson")
    assert clustered_share(patients < hits, patients) == pytest.approx((hits / 10, *wilson), abs=1e-12)
