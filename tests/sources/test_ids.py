import pytest

from overread.sources import match_ids


@pytest.mark.parametrize(
    ("given", "known", "pairs"),
    [
        (["a", "2", "2.0"], ["a", "2"], {"a": "a", "2": "2", "2.0": "2"}),
        (["7", " ab 1"], ["007", "AB1"], {"7": "007", " ab 1": "AB1"}),
        (["7.0"], ["007"], {"7.0": "007"}),
        (["07", "007"], ["07", "007"], {"07": "07", "007": "007"}),
        (["1.2.0", "1.10"], ["1.2", "1.1"], {}),
    ],
)
def test_ids_match_however_a_spreadsheet_wrote_them(given, known, pairs):
    matches = match_ids(given, known)
    assert (matches.pairs, matches.ambiguous) == (pairs, [])


@pytest.mark.parametrize(
    ("given", "known", "pairs"),
    [(["7"], ["007", "07"], {}), (["07", "7"], ["007"], {}), (["Q1", "q1"], ["q1"], {"q1": "q1"})],
)
def test_an_id_that_could_be_mistaken_for_another_matches_only_as_written(given, known, pairs):
    matches = match_ids(given, known)
    assert (matches.pairs, matches.ambiguous) == (pairs, [(given, known)])
