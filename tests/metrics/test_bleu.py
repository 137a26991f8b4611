import csv

import numpy as np
import pytest
import sacrebleu

from overread.metrics.generation import bleu_from_statistics, bleu_statistics


def bleu(prediction, reference):
    return bleu_from_statistics(bleu_statistics(prediction, reference))


@pytest.mark.parametrize("text", ["Normal", "No edema.", "The lungs are clear at 30°.", "肺", "?"])
def test_identical_text_scores_exactly_one(text):
    assert bleu(text, text) == 1.0


@pytest.mark.parametrize("prediction", ["", "unrelated words"])
def test_no_shared_word_scores_zero(prediction):
    assert bleu(prediction, "The lungs are clear") == 0.0


def test_a_correct_fragment_pays_the_brevity_penalty():
    assert bleu("lungs are", "The lungs are clear") == pytest.approx(np.exp(1 - 4 / 2))


def test_statistics_may_be_fractional_means_over_repeats():
    whole = np.array(bleu_statistics("The lungs are clear of fluid", "The lungs are clear of any fluid"))
    assert bleu_from_statistics(whole / 4) == pytest.approx(bleu_from_statistics(whole))


def test_a_chinese_reference_is_split_into_characters():
    expected = sacrebleu.sentence_bleu("左肺可见结节", ["右肺可见结节"], tokenize="zh").score / 100
    assert bleu("左肺可见结节", "右肺可见结节") == pytest.approx(expected)
    assert expected > 0.5


def test_real_reports_score_as_in_sacrebleu(data):
    with (data / "iu-xray" / "indiana_reports.csv").open(encoding="utf-8") as file:
        reports = [row["findings"] for row in csv.DictReader(file)][:301]
    predictions, references = reports[:-1], reports[1:]
    statistics = list(map(bleu_statistics, predictions, references))
    corpus = sacrebleu.corpus_bleu(predictions, [references]).score / 100
    assert bleu_from_statistics(np.sum(statistics, axis=0, dtype=float)) == pytest.approx(corpus)
    for row, prediction, reference in zip(statistics, predictions, references, strict=True):
        sentence = sacrebleu.sentence_bleu(prediction, [reference]).score / 100
        assert bleu_from_statistics(row) == pytest.approx(sentence)
