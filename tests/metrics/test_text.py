import pytest

from overread.metrics.grading import grade, normalise, same_answer, token_f1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The Left Lung.", "left lung"),
        ("a mass in the liver", "mass in liver"),
        ("5mm", "5 millimetres"),
        ("2,5 cm", "25 mm"),
        ("3 cm by 2 cm", "30 x 20 mm"),
        ("chest CT", "chest computed tomography"),
        ("grade III", "grade 3"),
        ("2.50 cm", "2.5cm"),
        (".5", "0.5"),
        ("1,000", "1000"),
        ("twenty-five percent", "25%"),
        ("fourth ventricle", "4th ventricle"),
        ("10–20 minutes", "10 to 20 minutes"),
        ("2x3 cm", "2 × 3 cm"),
        ("−5", "-5"),
        ("≤5", "<= 5"),
        ("x-ray", "xray"),
        ("X ray", "xray"),
        ("non-contrast", "noncontrast"),
        ("T2-weighted", "t2 weighted"),
        ("MRI - T2", "MRI T2"),
        ("COVID-19", "covid19"),
        ("Ki-67", "ki67"),
        ("ER (-)", "ER-"),
        ("Sjögren’s", "sjogrens"),
        ("5 µm", "5 μm"),
        ("ＣＴ", "computed tomography"),
        ("左肺，右肺。", "左肺 右肺"),
    ],
)
def test_spellings_of_one_answer_match(one, other):
    assert same_answer(one, other)
    assert same_answer(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2.5 cm", "25 cm"),
        ("2,5 cm", "25 cm"),
        ("2-5 cm", "2.5 cm"),
        ("1/2", "1-2"),
        ("100", "10"),
        ("10²", "102"),
        ("1½", "11/2"),
        ("1e-5", "1e5"),
        ("5 mm", "5 cm"),
        ("5%", "5"),
        ("-5", "5"),
        ("<5", ">5"),
        ("<5", "≤5"),
        ("ER+", "ER-"),
        ("ER-", "ER"),
        ("ER+/PR-", "ER-/PR+"),
        ("↑", "↓"),
        ("T2*", "T2"),
        ("hepatitis A", "hepatitis"),
        ("type A dissection", "type dissection"),
        ("A positive", "positive"),
        ("BI-RADS 4a lesion", "BI-RADS 4 lesion"),
        ("a typical cell", "atypical cell"),
        ("I, II", "III"),
        ("none", "0"),
        ("negative", "no"),
        ("左肺", "右肺"),
        ("?", "."),
        ("", ""),
    ],
)
def test_different_answers_stay_different(one, other):
    assert not same_answer(one, other)
    assert not same_answer(other, one)


def test_normalised_text_is_its_tokens():
    assert normalise("The 2.5cm mass (左肺), ER+") == "2.5 cm mass 左 肺 er +"


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ("left lower lobe", "right lower lobe", 2 / 3),
        ("lung lung lung", "lung", 1 / 2),
        ("lung, left", "the left lung", 1),
        ("左肺", "右肺", 1 / 2),
        ("T1", "T2", 0),
        ("non-malignant", "malignant", 0),
        ("superior vena cava", "inferior vena cava", 0),
        ("", "lung", 0),
    ],
)
def test_token_f1_counts_multisets(prediction, reference, expected):
    assert token_f1(prediction, reference) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reply", "correct", "failure", "overlap"),
    [
        ("The organ shown is the liver.", True, None, 2 / 5),
        ("Probably liver", True, None, 2 / 3),
        ("liver, spleen", False, None, 2 / 3),
        ("liver or spleen", False, "ambiguous", 0),
        ("It is the liver, but it could be the spleen.", False, "unparseable", 2 / 9),
        ("Liver (unlikely)", False, None, 2 / 3),
        ("It is not the liver.", False, None, 2 / 5),
    ],
)
def test_an_open_answer_is_one_guess_and_its_overlap_counts_all_its_words(reply, correct, failure, overlap):
    graded = grade(reply, "open", "liver", question="Which organ is shown?")
    assert (graded.correct, graded.failure) == (correct, failure)
    assert token_f1(graded.words, "liver") == pytest.approx(overlap)
