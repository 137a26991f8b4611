import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overread.errors import InputError
from overread.metrics.answers import extract_choice

CHEST = ["Normal", "Pneumonia", "Atelectasis", "Pleural effusion"]


def outcome(reply, options=CHEST):
    found = extract_choice(reply, options)
    assert (found.value is None) == (found.failure is not None)
    return found.failure or string.ascii_uppercase[found.value]


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ("B", "bare_letter"),
        (" b.\n", "bare_letter"),
        ("**(B)**", "bare_letter"),
        ("Option B", "bare_letter"),
        ("Ｂ。", "bare_letter"),
        ("B. Pneumonia", "letter_and_text"),
        ("b) pneumonia", "letter_and_text"),
        ("pneumonia.", "option_text"),
        ("A hard case. Answer: **B**", "answer_label"),
        ("Final Answer: B", "final_answer"),
        ("The correct answer is B.", "answer_phrase"),
        (r"The final answer is $\boxed{\text{B}}$", "boxed"),
        ("<think>A or C?</think><answer> B </answer>", "answer_tag"),
        ('```json\n{"reasoning": "A and C fail", "answer": "B"}\n```', "json"),
        ("B. The opacity holds air bronchograms.", "leading_letter"),
        ("Pneumonia. A small pleural effusion goes with it.", "leading_text"),
        ("Atelectasis is possible. It has air bronchograms, so B", "conclusion"),
        ("I think B fits this picture.", "conclusion"),
        ("The lesion is a pneumonia.", "statement"),
        ("It is not A, C or D.", "elimination"),
        ("A. Sorry, I meant B.", "correction"),
        ("The image shows right lower lobe pneumonia.", "description"),
    ],
)
def test_the_rule_that_read_the_answer_is_recorded(reply, rule):
    found = extract_choice(reply, CHEST)
    assert (found.value, found.rule) == (1, rule)


@pytest.mark.parametrize(
    "reply",
    [
        "**Answer:** B",
        "**Answer**: (B) Pneumonia",
        "ANSWER: b",
        "Answer - B",
        "### Answer\n\n**B. Pneumonia**\n\nAtelectasis would shift the fissure.",
        "The answer is:\n\nB",
        "The answer is option B, pneumonia.",
        "The answer is most likely B because of the fever.",
        "The best answer is B: Pneumonia. A normal film has clear lungs.",
        "The answer is B. Atelectasis would cause volume loss.",
        "The answer is B. A is incorrect.",
        "The answer is B, not C.",
        "Answer: B (not C)",
        "Answer: B The image shows consolidation.",
        "Answer: B\nA. Normal: the lungs are not clear.\nC. Atelectasis: no volume loss.",
        "Answer: B\n\nIf the fissure were displaced, the answer would be C.",
        "Answer: a pneumonia",
        "Answer: A\nWait, there is an opacity. The answer is B.",
        "The answer is A at a glance. There is an opacity, though.\nFinal answer: B",
        "The answer is based on the opacity.\n\nB. Pneumonia",
        "Final answer: The answer is B",
        "Use <answer>X</answer>. <answer>B</answer>",
        "<|begin_of_box|>B<|end_of_box|>",
        "{'answer': 'B'}",
        '{"answer": "Pneumonia", "other": "Atelectasis"}',
        '{"answer": ["B"]}',
        "<unused94>thought\nThe answer is A.<unused95>B",
        "The answer is A?</think>\n\nB<|im_end|>",
        "答案：B",
        "综上所述，答案是B。",
        "Assistant: B",
        "B - Pneumonia",
        "B.Pneumonia",
        "[B]",
        "B\n\nThere is a lobar opacity, with mild atelectasis nearby.",
        "B. Pneumonia\n\nWhy not the others:\nA. Normal: clear lungs\nC. Atelectasis: volume loss",
        "A. Normal - incorrect\nB. Pneumonia - correct\nC. Atelectasis - incorrect",
        "A. Normal\nB. Pneumonia\nC. Atelectasis\nD. Pleural effusion\n\nB",
        "A. Normal: clear lungs.\nB. Pneumonia: opacity.\nC. Atelectasis: collapse.\nTherefore, B.",
        "A is wrong. C is unlikely. B is correct.",
        "A dense opacity is seen, which suggests pneumonia.",
        "A 45-year-old has low vitamin D and a C-spine collar. This is pneumonia.",
        "A patient with hepatitis C or D. There is pneumonia.",
        "B cells and D-dimer aside, at 39 °C, I favour pneumonia.",
        "C. difficile colitis does not explain this pneumonia pattern, but pneumonia is present.",
        "See figure (A). There is pneumonia.",
        "There is pneumonia without pleural effusion.",
        "No pleural effusion or atelectasis. There is pneumonia.",
        "This is pneumonia rather than atelectasis.",
        "It is not atelectasis but pneumonia.",
        "It isn’t C, it’s B.",
        "Atelectasis is less likely; the findings fit pneumonia.",
        "Atelectasis and pleural effusion were considered. The most likely diagnosis is **pneumonia**.",
        "I'm not a doctor, but I would choose B.",
        "I cannot give a diagnosis. However, the pattern suggests pneumonia.",
        "This shows pneumonia. I can't provide medical advice.",
        "I am not sure. B.",
        "The heart size is normal and the opacity is consistent with **B. Pneumonia**.",
        "The findings fit:\n\n**B. Pneumonia**\n\nThe heart is normal. Atelectasis is a mimic.",
        "With no volume loss, the most likely diagnosis is B.",
        "Options A, C and D are incorrect, leaving B.",
        "Answer: B\nThe opacity is actually dense. Atelectasis shifts the fissure.",
        "B\n\nQuestion: What else?\nA. x\nB. y\nC. z\nAnswer: C",
        "This is pneumonia.\n\nLess likely:\n- Atelectasis\n- Pleural effusion",
    ],
)
def test_realistic_replies_that_choose_b(reply):
    assert outcome(reply) == "B"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ("<think>The answer is B", "empty"),
        ("<think>B</think>", "empty"),
        ("I'm sorry, I can't help with that.", "refusal"),
        ("I cannot determine whether this is pneumonia.", "refusal"),
        ("I can't interpret medical images. Pneumonia is diagnosed by a doctor.", "refusal"),
        ("I'm not sure if the answer is B.", "refusal"),
        ("A or B", "ambiguous"),
        ("A/B", "ambiguous"),
        ("A, B", "ambiguous"),
        ("Answer: B and D", "ambiguous"),
        ("Answer: b or c", "ambiguous"),
        ("Answer: B, or possibly C", "ambiguous"),
        ("Answer: B (or C)", "ambiguous"),
        ("Answer: B. Pneumonia or C. Atelectasis", "ambiguous"),
        ("Answer: B\nAnswer: C", "ambiguous"),
        ("Answer: B. The correct answer is C.", "ambiguous"),
        (r"\boxed{B} or \boxed{C}", "ambiguous"),
        ('{"answer": ["B", "C"]}', "ambiguous"),
        ("B. Atelectasis", "ambiguous"),
        ("A. Pneumonia", "ambiguous"),
        ("Answer: B (Atelectasis)", "ambiguous"),
        ("Atelectasis (B)", "ambiguous"),
        ("E. Pneumonia", "ambiguous"),
        ("B\nC", "ambiguous"),
        ("A. Normal\nB. Pneumonia\nC. Atelectasis\nD. Pleural effusion", "ambiguous"),
        ("Answer:\nA. Normal\nB. Pneumonia\nC. Atelectasis", "ambiguous"),
        ("A. Normal: clear lungs.\nB. Pneumonia: an opacity.\nC. Atelec", "ambiguous"),
        ("It could be pneumonia or atelectasis.", "ambiguous"),
        ("B. Wait, it could be C.", "ambiguous"),
        ("Answer: B & C", "ambiguous"),
        ("B + C", "ambiguous"),
        ("Answer: A Pneumonia", "ambiguous"),
        ("b. Pneumonia or c. Atelectasis", "ambiguous"),
        ("The heart size is normal. There is a consolidation.", "unparseable"),
        ("Options A and C are wrong.", "unparseable"),
        ("B is the least likely.", "unparseable"),
        ("Pneumonia should be ruled out.", "unparseable"),
        ("Less likely:\n- Pneumonia", "unparseable"),
        ("The lesion lacks the features of pneumonia.", "unparseable"),
        ("The pneumonia has resolved.", "unparseable"),
        ("Nothing suggests pneumonia.", "unparseable"),
        ("Some would say the answer is B.", "unparseable"),
        ("Answer: B. Wait, that cannot be.", "ambiguous"),
        ("E", "unparseable"),
        ("2", "unparseable"),
        ("N/A", "unparseable"),
        ("A mass is seen.", "unparseable"),
        ("The answer is a mass.", "unparseable"),
        ("Abnormal", "unparseable"),
        ("Pneumonitis", "unparseable"),
        ("Not B", "unparseable"),
        ("The answer is not B.", "unparseable"),
        ("I don't think the answer is B.", "unparseable"),
        ("No pneumothorax, pneumonia or mass.", "unparseable"),
        ("Pneumonia is ruled out.", "unparseable"),
        ("Pneumonia? No.", "unparseable"),
        ("Pneumonia: not seen", "unparseable"),
        ("It resembles pneumonia. Final answer: none of these", "unparseable"),
    ],
)
def test_a_reply_without_one_choice_fails_with_its_reason(reply, expected):
    assert outcome(reply) == expected


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        (["Cyst", "Mass", "Cancer"], "It is a mass, so C", "C"),
        (["Malignant", "Non-malignant"], "The lesion is non-malignant.", "B"),
        (["Malignant", "Benign"], "The lesion is nonmalignant.", "B"),
        (["Malignant", "Not malignant"], "It is not malignant.", "B"),
        (["benign", "malignant"], "The lesion lacks malignant features.", "unparseable"),
        (["circumscribed", "indistinct"], "The margin is poorly circumscribed.", "unparseable"),
        (["Mass", "Cyst"], "A mass-like area", "unparseable"),
        (["BI-RADS 4", "BI-RADS 4a"], "This is BIRADS 4A.", "B"),
        (["BI-RADS 4", "BI-RADS 4a"], "This is BI-RADS 4.", "A"),
        (["BI-RADS 4", "BI-RADS 5"], "This is BI-RADS 4b.", "unparseable"),
        (["Pneumonia", "No pneumonia"], "There is no pneumonia.", "B"),
        (["Hepatitis B", "Hepatitis A"], "It looks like hepatitis A.", "B"),
        (["S. aureus", "E. coli", "Virus", "Fungus", "Other"], "E. coli is the cause.", "B"),
        (["B lines", "A lines"], "A lines are seen.", "B"),
        (["Cyst", "Mass", "Both A and B"], "I see both A and B here.", "C"),
        (["ER+", "ER-"], "The tumour is ER-.", "B"),
        (["<5 mm", "5 mm", "25 mm"], "It measures <5mm.", "A"),
        (["5 mm", "25 mm"], "It measures 2.5 mm.", "unparseable"),
        (["Normal", "Mass"], "The lungs are clear. The study is normal.", "A"),
        (["II", "I"], "I think the grade is I.", "B"),
        (["II", "I"], "I think the grade is II.", "A"),
        (["Yes", "No"], "Yes, there is no effusion.", "A"),
        (["Yes", "No"], "No, the heart is normal.", "B"),
        (["Yes", "No"], "There is no doubt about the fracture.", "unparseable"),
        (["Yes", "No"], "yes and no", "ambiguous"),
        (["O", "A", "B", "AB"], "A", "A"),
        (["O", "A", "B", "AB"], "O", "A"),
        (["O", "A", "B", "AB"], "AB", "D"),
        (["O", "A", "B", "AB"], "Answer: B. A", "B"),
        (["O", "A", "B", "AB"], "Answer: C. B\nThe cells clump with one serum.", "C"),
        (["2", "1", "3"], "1", "B"),
        (["2", "1", "3"], "There are three lesions.", "C"),
        (["2", "1", "3"], "1. Look at the 3 cm mass.", "unparseable"),
        (["Cyst", "Cyst", "Mass"], "cyst", "ambiguous"),
        (["Cyst", "Cyst", "Mass"], "B. Cyst, as it is anechoic", "B"),
        (["良性", "恶性"], "这不是良性，而是恶性。", "B"),
        ([f"finding {n}" for n in range(10)], "I think it is J.", "J"),
        ([f"finding {n}" for n in range(10)], "I see nothing, and I say so.", "unparseable"),
    ],
)
def test_awkward_options(options, reply, expected):
    assert outcome(reply, options) == expected


@given(st.lists(st.text(max_size=12) | st.sampled_from("ABCI12"), min_size=1, max_size=26))
def test_the_bare_letter_of_any_option_chooses_it(options):
    for letter in string.ascii_uppercase[: len(options)]:
        assert outcome(letter, options) == outcome(f"Answer: {letter}", options) == letter


@pytest.mark.parametrize("count", [0, 27])
def test_options_that_cannot_be_lettered_are_bad_input(count):
    with pytest.raises(InputError, match=f"{count} options"):
        extract_choice("A", ["cyst"] * count)
