import os
from functools import partial

import pytest

from overread.errors import Unavailable
from overread.imaging.operations import OperationError, isolated


def test_work_within_compiled_code_is_stopped_at_the_limit():
    with pytest.raises(OperationError, match=r"limit of 0\.2 seconds"):
        isolated(partial(sum, range(10**15)), seconds=0.2)


def test_a_crash_is_not_the_agents_fault():
    with pytest.raises(Unavailable, match="ZeroDivisionError"):
        isolated(partial(divmod, 1, 0), seconds=5)


def test_what_the_work_prints_does_not_spoil_its_result():
    assert isolated(partial(os.write, 1, b"noise"), seconds=5) == 5
