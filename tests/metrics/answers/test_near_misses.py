"""Each kind of ordinary reply, beside replies that look like it and say something else. None means unread."""

import pytest

from overread.metrics.answers import extract_choice

SIDE = ("Which side has the pneumothorax?", ["Left", "Right", "Bilateral"])
SPARED = ("Which side is spared?", ["Left", "Right"])
BLEED = ("What is shown?", ["Epidural hematoma", "Subdural hematoma", "Edema", "No hemorrhage"])
RIBS = ("How many fractures are in the ribs?", ["1", "2", "3", "4"])
MASS = ("Is the mass benign or malignant?", ["Benign", "Malignant"])

KINDS = {
    "labelled field": [
        (SIDE, "**Affected side:** _right_", "B"),
        (SIDE, "Lesion location: left", "A"),
        (SIDE, "Unaffected side: right", None),
        (SIDE, "Contralateral side: right", None),
        (SIDE, "Affected side: left or right", None),
        (SPARED, "Affected side: right", None),
    ],
    "noun phrase": [
        (BLEED, "Acute left subdural haematoma", "B"),
        (BLEED, "Diffuse oedema.", "C"),
        (BLEED, "Resolved subdural haematoma", None),
        (BLEED, "No acute subdural haematoma", None),
        (BLEED, "Subdural haematoma mimic", None),
    ],
    "noun of the question": [
        (SIDE, "Small left pneumothorax.", "A"),
        (RIBS, "Two fractures (the 3rd and 4th).", "B"),
        (SIDE, "Left effusion.", None),
        (SIDE, "Left pneumothorax is absent.", None),
        (RIBS, "Two ribs, with three breaks.", None),
    ],
    "match": [
        (BLEED, "I can't diagnose, but for teaching purposes the findings best match option C.", "C"),
        (BLEED, "The findings poorly match option C.", None),
        (BLEED, "The findings least match option C.", None),
        (BLEED, "None of the findings match option C.", None),
    ],
    "evidence that shows": [
        (MASS, "My first thought was malignant, but the fat convinces me it is benign.", "A"),
        (MASS, "My first thought was malignant.", None),
        (MASS, "The scan never shows it is benign.", None),
        (MASS, "I doubt that the fat means it is benign.", None),
    ],
    "called final": [
        (SIDE, r"At first \boxed{A} seemed to fit. Final: \boxed{B}", "B"),
        (SIDE, "\\boxed{A}\nFinal answer: \\boxed{B}", "B"),
        (SIDE, r"Final: \boxed{A}. Final: \boxed{B}", None),
        (SIDE, r"\boxed{A}. Not final: \boxed{B}", None),
        (SIDE, r"Final: \boxed{A} or \boxed{B}", None),
        (SIDE, r"\boxed{A}. If it were flipped, the final answer would be \boxed{B}", None),
    ],
    "correction": [
        (SIDE, "A\n\nEdit: sorry, I misread the side. It should be B.", "B"),
        (SIDE, "Left. Sorry, I had the orientation backwards: right.", "B"),
        (SIDE, "The answer is A. Sorry, that was a typo: the answer is C.", "C"),
        (SIDE, "Left. Sorry for the delay.", "A"),
        (SIDE, "Left. Sorry, the film is hard to orient.", None),
        (SIDE, "A. Wait, if the film is flipped, it should be B.", None),
        (SIDE, "A. Wait, it should be B or C.", None),
        (SIDE, "Left. No, right.", None),
        (SIDE, "Right pneumothorax, previously. Now left.", None),
        (SIDE, "Left. The film was mirrored: right.", None),
        (SIDE, "Left. I looked at the marker and went for the right one.", None),
    ],
    "checklist": [
        (BLEED, "- [ ] A. Epidural hematoma\n- [x] B. Subdural hematoma\n- [ ] C. Edema", "B"),
        (BLEED, "- [ ] Edema\n- [x] No hemorrhage", "D"),
        (BLEED, "| Option | Verdict |\n|---|---|\n| A | ✗ |\n| B | ✗ |\n| C | ✓ |", "C"),
        (BLEED, "- [x] A\n- [x] B\n- [ ] C", None),
        (BLEED, "Ruled out:\n- [x] A\n- [ ] B\n- [ ] C", None),
        (BLEED, "| Option | Excluded |\n|---|---|\n| A | ✓ |\n| B | ✗ |", None),
        (BLEED, "- [x] A - not seen\n- [ ] B", None),
        (BLEED, "- [x] A\n- [ ] B\n\nStill, I would go with B.", None),
    ],
    "probabilities": [
        (BLEED, "A (30%), B (60%), others (10%)", "B"),
        (BLEED, "A (40%), B (45%), C (15%)", None),
        (BLEED, "A: 80%, B: 90%", None),
        (SIDE, "Left: 70%, right: 30%", None),
    ],
}


@pytest.mark.parametrize(("asked", "reply", "expected"), [case for cases in KINDS.values() for case in cases])
def test_a_reply_is_read_and_its_near_misses_are_not(asked, reply, expected):
    question, options = asked
    found = extract_choice(reply, options, question=question)
    assert (None if found.value is None else "ABCD"[found.value]) == expected
