import pytest

import overread
from overread import InputError
from tests.support.benchmarks import cases_of, qa_benchmark, references_of, score_answers, write_lines, yes_no_benchmark


def test_unknown_duplicate_and_missing_ids_are_each_reported(tmp_path, caplog):
    bench = yes_no_benchmark(tmp_path)
    public = {source: reference["id"] for source, reference in references_of(bench).items()}
    answers = [("q0", "yes"), (public["q1"], "no"), ("q2", "yes"), (public["q2"], "no"), ("q3", "no"), ("q3", "no")]
    rows = [{"id": name, "answer": answer} for name, answer in [*answers, ("q4", None), ("q99", "yes")]]
    results = overread.score(bench, write_lines(tmp_path / "answers.jsonl", rows), out=tmp_path / "run")
    assert dict(results.submission) == {"unknown": ("q99",), "duplicate": ("q2", "q3"), "missing": ("q5",)}
    assert (results.metrics["accuracy"].value, results.metrics["accuracy"].n) == (0.5, 6)
    assert results.failures == {"duplicate": 1, "empty": 1, "missing": 1}
    assert all(name in caplog.text for name in ("q99", "q2, q3", "q5"))
    assert overread.rescore(tmp_path / "run") == results


def test_a_submission_for_another_benchmark_is_refused(tmp_path):
    answers = write_lines(tmp_path / "answers.jsonl", [{"id": "x1", "answer": "yes"}])
    with pytest.raises(InputError, match=r"none of its ids \(x1\)"):
        overread.score(yes_no_benchmark(tmp_path), answers, out=tmp_path / "run")


def test_replies_stay_text_in_the_spreadsheet(tmp_path):
    score_answers(yes_no_benchmark(tmp_path, 2), ["=1+1", True])
    cases = cases_of(tmp_path / "run")
    assert (cases["q0"]["reply"], cases["q1"]["answer"]) == ("'=1+1", "yes")


def test_a_table_that_still_holds_the_references_is_refused(tmp_path):
    answers = write_lines(tmp_path / "answers.jsonl", [{"id": "q0", "answer": "yes", "prediction": "no"}])
    with pytest.raises(InputError, match="may hold the references"):
        overread.score(yes_no_benchmark(tmp_path), answers, out=tmp_path / "run")


def test_ids_that_lost_their_zeros_or_case_count_unless_that_is_ambiguous(tmp_path, caplog):
    ids = ["007", "Ab1", "01", "001", "05"]
    bench = qa_benchmark(tmp_path, [{"id": name, "answer": "yes"} for name in ids])
    rows = [{"id": name, "answer": "yes"} for name in (7, "AB1", 1, "05")] + [{"id": "5", "answer": "no"}]
    results = overread.score(bench, write_lines(tmp_path / "answers.jsonl", rows), out=tmp_path / "run")
    assert dict(results.submission) == {"unknown": ("1", "5"), "duplicate": (), "missing": ("001", "01")}
    assert results.metrics["accuracy"].value == 3 / 5
    assert "7 = 007" in caplog.text and '"1" could be any of' in caplog.text


def test_a_spreadsheets_export_scores_like_a_clean_file_and_none_is_a_label(tmp_path):
    options = ["None", "NA", "Läsion"]
    rows = [{"id": f"00{n}", "answer": answer, "options": options} for n, answer in enumerate(options)]
    bench = qa_benchmark(tmp_path, rows)
    text = "Model replies;\r\n;\r\n ID ;Answer\r\n0;None\r\n\r\n1; NA \r\n2;läsion\r\n;\r\n"
    for encoding in ("utf-16", "cp1252"):
        (tmp_path / "my replies.csv").write_bytes(text.encode(encoding))
        results = overread.score(bench, tmp_path / "my replies.csv", out=tmp_path / encoding)
        assert (results.metrics["accuracy"].value, results.metrics["accuracy"].n) == (1, 3)


def test_a_runs_own_table_of_cases_earns_the_same_score_again(tmp_path):
    grades = ["-", "+", "++", "'-"]
    bench = qa_benchmark(tmp_path, [{"options": grades[:3], "answer": grade} for grade in grades[:3] * 2])
    first = score_answers(bench, [*grades, "=1", "-"])
    again = overread.score(bench, tmp_path / "run/cases.csv", out=tmp_path / "again", columns={"answer": "reply"})
    assert again.metrics == first.metrics and first.metrics["accuracy"].value >= 0.5
    replies = [[case["reply"] for case in cases_of(tmp_path / run).values()] for run in ("run", "again")]
    assert replies[0] == replies[1] and "''-" in replies[0]
    # Earlier versions wrote a real apostrophe without a guard, and their runs still replay.
    table = tmp_path / "run/cases.csv"
    table.write_bytes(table.read_bytes().replace(b"''-", b"'-"))
    assert overread.replay(tmp_path / "run").difference is None
