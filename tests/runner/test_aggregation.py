import pytest

from overread.core.score import Metric, Score
from overread.runner.aggregation import summarise
from overread.runner.scoring import ScoreRow


def rows(*values):
    scores = (Score(case=f"c{n}", passed=False, values={"m": value}) for n, value in enumerate(values))
    return [ScoreRow(episode=score.case, repeat=0, score=score) for score in scores]


@pytest.mark.parametrize(("higher_is_better", "floor"), [(True, 40.0), (False, 10.0)])
def test_the_floor_is_the_best_blind_policy_in_the_metrics_own_direction(higher_is_better, floor):
    metric = Metric("m", "M", "", unit="mm", higher_is_better=higher_is_better)
    blind = [rows(20.0, 30.0), rows(5.0, 15.0), rows(35.0, 45.0), rows(30.0, 30.0)]  # Means: 25, 10, 40 and 30.
    results = summarise([metric], rows(1.0, 3.0), oracle=rows(0.0, 0.0), blind=blind, group_of=str)
    assert results.controls.blind == {"m": floor}
