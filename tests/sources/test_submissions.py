import json

import pytest

import overread
from overread import InputError
from overread.core.benchmark import Benchmark
from overread.runner.plan import Plan
from overread.runner.submitted import submitted_episodes
from tests.support.benchmarks import qa_benchmark, write_lines
from tests.support.studies import one_study

COUNT = 12
TRUTH = ["yes" if n % 3 else "no" for n in range(COUNT)]
WRONG = [{"yes": "no", "no": "yes"}[truth] for truth in TRUTH]
QUESTIONS = [f"Is finding {n} present?" for n in range(COUNT)]


def stale(count):
    return WRONG[:count] + TRUTH[count:]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The ids are 1 to 12, and the images 0.png to 11.png."""
    rows = [{"id": n + 1, "question": QUESTIONS[n], "answer": TRUTH[n], "site": "AAB"[n // 4]} for n in range(COUNT)]
    return qa_benchmark(tmp_path_factory.mktemp("submissions"), rows)


def table(bench, **columns):
    columns = {"id": range(1, COUNT + 1)} | columns
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=False)]
    return write_lines(bench.parent / "answers.jsonl", rows)


def read(bench, path, **chosen):
    return submitted_episodes(Plan(Benchmark(bench), {}), path, chosen)


@pytest.mark.parametrize("name", ["predictions", "gpt-4o", "x", "model"])
@pytest.mark.parametrize("references", [TRUTH, [int(truth == "yes") for truth in TRUTH]])
def test_references_beside_a_models_output_are_never_read_unasked(bench, name, references):
    with pytest.raises(InputError, match=f'"answer" may hold the references: "{name}" could .* --column answer={name}'):
        read(bench, table(bench, question=QUESTIONS, answer=references, **{name: WRONG}))


@pytest.mark.parametrize("output", [["I cannot tell."] * COUNT, [0, 1] * 6, [0.25] * COUNT, QUESTIONS[:1] * COUNT])
def test_output_of_any_form_is_a_rival_to_the_references(bench, output):
    with pytest.raises(InputError, match="may hold the references"):
        read(bench, table(bench, answer=TRUTH, llava=output))


@pytest.mark.parametrize("changed", [0, 2, 5])
@pytest.mark.parametrize("copied", [{}, {"question": QUESTIONS}])
@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("predictions", "Answer: no"),
        ("predictions", None),
        ("gpt-4o", "Hard to say, no I think"),
        ("gpt-4o", None),
        ("model", "The answer is no."),
        ("reasoning", "The answer is no."),
    ],
)
def test_changed_labels_and_empty_output_are_no_excuse(bench, changed, copied, name, cell):
    with pytest.raises(InputError, match=f'may hold the references: "{name}" could'):
        read(bench, table(bench, answer=stale(changed), **copied, **{name: [cell] * COUNT}))


@pytest.mark.parametrize("changed", [0, 2])
@pytest.mark.parametrize("extra", [{}, {"agent": ["heart"] * COUNT}, {"model": ["I cannot tell"] * COUNT}])
def test_the_table_of_questions_is_scored_only_when_confirmed(bench, changed, extra):
    path = table(bench, question=QUESTIONS, answer=stale(changed), **extra)
    with pytest.raises(InputError, match=r"(?s)repeats the benchmark's .question.*--column answer=answer"):
        read(bench, path)
    assert read(bench, path, answer="answer").columns == {"answer": "answer"}


def test_a_models_labels_may_stand_beside_its_replies_and_a_constant(bench):
    replies = [f"I say {word}." for word in stale(4)]
    read(bench, table(bench, answer=stale(4), raw_output=replies, host=["node"] * COUNT, label=TRUTH))
    read(bench, table(bench, question=QUESTIONS, prediction=TRUTH))


def test_images_are_also_looked_for_from_the_working_folder(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(bench.parent)
    rows = [{"id": n + 1, "image": f"{COUNT - 1 - n}.png", "answer": WRONG[n]} for n in range(COUNT)]
    with pytest.raises(InputError, match='"image" contradicts'):
        read(bench, write_lines(tmp_path / "answers.jsonl", rows))


def test_output_that_the_benchmark_kept_from_its_source_is_still_a_rival(tmp_path):
    bench = qa_benchmark(tmp_path, [{"answer": a, "gpt-4o": b} for a, b in zip(TRUTH, WRONG, strict=True)])
    with pytest.raises(InputError, match="may hold the references"):
        read(bench, tmp_path / "table.jsonl")


def test_the_chosen_column_is_scored_and_named(bench, tmp_path, cli):
    path = table(bench, row=range(1, COUNT + 1), id=range(COUNT), answer=TRUTH, **{"gpt-4o": WRONG})
    flags = "--column", "id=row", "--out", tmp_path / "run"
    results = json.loads(cli("score", bench, path, *flags, "--column", "answer=gpt-4o", "--json").stdout)
    assert results["metrics"]["accuracy"]["value"] == 0 and 'from the column "gpt-4o"' in results["notes"][-1]
    assert cli("score", bench, path, *flags, "--column", "answer=answer").exit_code == 2


@pytest.mark.parametrize("answers", [TRUTH, stale(4), WRONG])
def test_harmless_fields_need_no_flag(bench, answers):
    extras = {"latency_s": [0.4] * COUNT, "model": ["gpt-4o"] * COUNT, "confidence": ["high", "low"] * 6}
    extras |= {"ground_truth": TRUTH, "n": range(90, 200), "comment": ["ok"] * COUNT, "source": ["pipeline"] * COUNT}
    extras |= {"cached": ["yes", "no"] * 6, "error": [None] * COUNT, "prompt": [f"Be brief. {q}" for q in QUESTIONS]}
    if answers != TRUTH:
        extras |= {"question": QUESTIONS, "site": "AAAAAAAABBBB"}
    assert read(bench, table(bench, answer=answers, **extras)).columns == {"answer": "answer"}


def test_a_second_models_labels_are_asked_about_but_a_parsed_copy_is_not(bench):
    with pytest.raises(InputError, match='"other" could be the answers'):
        read(bench, table(bench, answer=WRONG, other=["no"] * COUNT))
    read(bench, table(bench, answer=[f"I say {word}." for word in WRONG], parsed=WRONG, notes=["None."] * COUNT))


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (range(COUNT), "each were 1 too low"),
        (range(6), "each were 1 too low"),
        ([*range(2, COUNT + 2)], "each were 1 too high"),
        ([f"case_{n:03}" for n in range(1, COUNT + 1)], 'another prefix or suffix, as "case_001"'),
        ([1, 2, *(f"q{n}" for n in range(3, COUNT + 1))], "another prefix"),
        ([3, 40, 57, 61, 88, 90], "as if by chance"),
    ],
)
def test_ids_in_another_scheme_are_refused(bench, ids, cause):
    with pytest.raises(InputError, match=cause):
        read(bench, table(bench, id=ids, answer=TRUTH))


def test_row_numbers_of_a_filtered_table_are_refused_unless_the_questions_confirm_them(tmp_path):
    bench = qa_benchmark(tmp_path, [{"id": n, "answer": "yes"} for n in (1, 2, 4, 5, 6, 9)])
    with pytest.raises(InputError, match="like row numbers"):
        read(bench, table(bench, answer=["yes"] * 6))
    questions = [f"Question {n}?" for n in (0, 1, 99, 2, 3, 4)]
    assert read(bench, table(bench, answer=["no"] * 6, question=questions)).problems.missing == ("9",)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("question", QUESTIONS),
        ("text", QUESTIONS),
        ("prompt", [f"<image> {question} Answer briefly." for question in QUESTIONS]),
        ("image", [f"{n}.png" for n in range(COUNT)]),
        ("qid", list(range(1, COUNT + 1))),
        ("Site", list("AAAAAAAABBBB")),
        ("ground_truth", TRUTH),
    ],
)
def test_a_column_that_contradicts_the_ids_shows_another_order(bench, name, cells):
    read(bench, table(bench, answer=WRONG, **{name: cells}))
    with pytest.raises(InputError, match=f'out of step.*"{name}" contradicts'):
        read(bench, table(bench, answer=WRONG, **{name: cells[::-1]}))


@pytest.mark.parametrize("ids", [range(1, 6), range(2, COUNT + 1), [2, 5, 9, 99], range(40)])
def test_leaving_cases_out_or_answering_more_is_no_fault(bench, ids):
    missing = read(bench, table(bench, id=ids, answer=["no"] * 40)).problems.missing
    assert set(map(int, missing)) == set(range(1, COUNT + 1)) - set(ids)


def test_evidence_with_a_rival_is_asked_about(tmp_path):
    bench = one_study(tmp_path)
    path = table(bench, id="s", answer=["cyst"], point_ras_mm=[[1, 2, 3]], guess=[[7, 8, 9]])
    with pytest.raises(InputError, match="--column point_ras_mm=NAME"):
        read(bench, path)
    [episode] = read(bench, path, point_ras_mm="guess").episodes.values()
    assert episode.submission["point_ras_mm"] == [7, 8, 9]
    with pytest.raises(InputError, match="may hold the references"):
        overread.score(bench, table(bench, id="s", answer=["tumour"], ours=["cyst"]), out=tmp_path / "run")
