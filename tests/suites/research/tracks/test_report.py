import csv
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overread import import_benchmark
from overread.core.benchmark import Item
from overread.errors import InputError, Unavailable
from overread.metrics import report_models
from overread.metrics.findings import findings_section
from overread.suites.research.options import ResearchOptions
from overread.suites.research.tracks.published import SubmittedCohort
from overread.suites.research.tracks.report import SCORERS, TRACK, normalise_report
from tests.support.track_cohort import Cohort

NORMAL = "Both lungs look clear and no edema can be seen anywhere."


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("iu") / "benchmark"
    import_benchmark("iu-xray", data / "iu-xray", out=folder)
    return folder


def cohort_of(folder, references, scorers=()):
    cohort = Cohort(folder, scorers)
    case, reference = cohort.items[0].case, cohort.items[0].reference
    cohort.items = [Item(case, reference.model_copy(update={"truth": {"findings": text}})) for text in references]
    return cohort


def test_the_oracle_is_valid_and_perfect_on_every_real_report(data, folder):
    with (data / "iu-xray" / "indiana_reports.csv").open(encoding="utf-8") as stream:
        texts = [
            findings_section(normalise_report(row["findings"] or row["impression"])) for row in csv.DictReader(stream)
        ]
    cohort = cohort_of(folder, [*filter(None, texts), "Angle of 30° ± 5 µm; œdème; 肺"])
    marked = cohort.mark(cohort.perfect())
    assert len(marked) > 3800
    assert not any(case.problem for case in marked)
    assert set(cohort.values(marked).values()) == {1.0}
    assert cohort.track.published(marked) == 1


def test_the_lightweight_score_on_paper(folder):
    cohort = cohort_of(folder, ["Considerable cardiomegaly with no pulmonary edema."])
    values = cohort.values(cohort.mark([b"Considerable cardiomegaly with some pulmonary edema."]))
    assert (values["finding_f1"], values["rouge_l"]) == pytest.approx((2 / 3, 6 / 7))
    assert values["task"] == pytest.approx(0.7 * 2 / 3 + 0.3 * 6 / 7)
    assert "lightweight" in cohort.track.metrics[0].label
    assert "lightweight" in cohort.track.metrics[0].description


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"Clear.",
        b"1" * 50,
        b"\xff" * 50,
        NORMAL.encode("utf-16-le"),
        b"a" * 8001,
        b"a" * 10**6,
        b"FINDINGS:\nIMPRESSION:\nCOMPARISON:\nTECHNIQUE:\n",
    ],
    ids=lambda content: ascii(content)[:12],
)
def test_an_invalid_report_earns_nothing_where_the_reference_has_no_findings(folder, content):
    cohort = cohort_of(folder, [NORMAL, NORMAL])
    marked = cohort.mark([content, NORMAL.encode("utf-8-sig")])
    assert marked[0].problem.startswith("report.txt")
    assert set(cohort.values(marked).values()) == {0.5}
    assert cohort.track.published(marked) == 0


def test_repeats_are_averaged_and_not_merged(folder):
    cohort = Cohort(folder)
    first, second = cohort.mark(cohort.perfect(), 0), cohort.mark([NORMAL.encode()] * 8, 1)
    assert cohort.values(first + second) == pytest.approx({k: (1 + v) / 2 for k, v in cohort.values(second).items()})


PIECES = st.sampled_from(["FINDINGS:", "Impression:", "no ", "edema ", ", ", "or ", "resolved", "\n", "|||", NORMAL])


@given(content=st.binary() | st.lists(PIECES | st.text(max_size=4), max_size=30).map("".join).map(str.encode))
def test_no_content_makes_the_track_raise(folder, content):
    cohort = cohort_of(folder, [NORMAL])
    marked = cohort.mark([content])
    assert all(0 <= value <= (0 if marked[0].problem else 1) for value in cohort.values(marked).values())
    assert 0 <= cohort.track.published(marked) <= 1
    assert cohort.track.method_fits(marked)[1]


@pytest.mark.parametrize("piece", ["no edema, ", "no mass and ", "scar or ", "mass absent,", "heart is ", "# ", "\n"])
def test_a_repetitive_report_of_the_greatest_length_is_marked(folder, piece):
    [marked] = cohort_of(folder, [NORMAL]).mark([(NORMAL + piece * 8000)[:7999].encode() + b"."])
    assert not marked.problem


def test_the_baseline_reads_the_images_and_the_blind_report_does_not(folder):
    cohort = Cohort(folder)
    marked = cohort.mark(cohort.contents(cohort.baseline))
    assert not any(case.problem for case in marked)
    assert cohort.track.method_fits(marked)[0]
    assert not cohort.track.method_fits(cohort.mark([NORMAL.encode()] * 8))[0]
    assert 0 < cohort.floor() < 1
    assert cohort.track.panel(cohort.items[0], {}, cohort.files).pictures[0].load().width > 100


@pytest.fixture
def models(monkeypatch):
    """Stand-ins for the loaded models, and a METEOR that finds no match."""
    rewards = {"radgraph-xl": 0.25, "radgraph": 0.5}
    monkeypatch.setattr(report_models, "find_spec", lambda name: True)
    monkeypatch.setattr(
        report_models, "_load_chexbert", lambda folder: lambda text: {w for w in ("edema", "mass") if w in text}
    )
    monkeypatch.setattr(report_models, "_load_radgraph", lambda folder, kind: lambda refs, hyps: [rewards[kind]])
    monkeypatch.setitem(SCORERS, "meteor", lambda: lambda pairs: [[0.0] * 23 for _ in pairs])
    return rewards


def test_task_is_the_mean_of_seven_only_when_all_are_computed(folder, models):
    cohort = cohort_of(folder, [NORMAL], ["meteor", "chexbert", "radgraph"])
    marked = cohort.mark([f"{NORMAL} A mass.".encode()])
    values = cohort.values(marked)
    assert values["task"] == pytest.approx((values["bleu"] + 0 + values["rouge_l"] + 0.25 + 0.5 + 1 + 2 / 3) / 7)
    assert cohort.track.published(marked) == pytest.approx(values["task"])
    assert set(cohort.values(cohort.mark([None])).values()) == {0.0}
    assert "lightweight" in TRACK({}, ["chexbert", "radgraph"]).metrics[0].label


def test_the_published_seven_keep_their_own_model_and_faults(folder, models):
    def published(text):
        cohort = cohort_of(folder, [text.replace("\n", " ")], ["meteor", "chexbert", "radgraph"])
        outputs = cohort.outputs([text.encode()])
        return cohort.track.as_published(SubmittedCohort(cohort.items, outputs, cohort.files, None, {}, ()))

    # The line break joins two of the eight words: six of seven match. Reports without labels earn no CheXbert score.
    text = "Both lungs\nappear entirely clear and well expanded"
    rouge = 2.44 * (6 / 7) * (6 / 8) / (6 / 8 + 1.44 * 6 / 7)
    assert list(published(text).parts.values()) == pytest.approx([1, 0, rouge, 0.5, 0, 0, 0], abs=1e-4)
    assert published(text).task == pytest.approx((1.5 + rouge) / 7, abs=1e-4)
    del models["radgraph"]
    assert published(text).unscored["task_published"] == "scorer_failed"


def test_a_failing_model_is_not_the_agents_fault(folder, models):
    models.clear()
    with pytest.raises(Unavailable, match="RadGraph"):
        cohort_of(folder, [NORMAL], ["radgraph"]).mark([f"{NORMAL} A mass.".encode()])


def test_a_folder_without_weights_is_refused_before_any_agent_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"{tmp_path}/here holds no chexbert"):
        TRACK({}, ResearchOptions(scorers=("chexbert=here",)).scorers).load_scorers()


def test_an_unknown_or_missing_scorer_is_refused_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "radgraph", None)
    monkeypatch.setenv("PATH", "")
    for name, message in (("cider", "Choose from"), ("radgraph", '"reports" extra'), ("meteor", "needs Java")):
        with pytest.raises(InputError, match=message):
            TRACK({}, [name])
