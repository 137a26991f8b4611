"""Screen positions in pixels, and the diagnosis of an agent that gives them in the wrong unit."""

import pytest

import overread
from overread.core.artefacts import Artefacts
from overread.core.benchmark import Benchmark
from overread.core.image_limits import ImageLimits
from overread.runner.plan import Plan
from overread.runner.record import Settings
from overread.runner.replay import repeat_episode
from overread.suites.study.unit_mixup import mixup_notes
from tests.suites.study.make_first_viewer import make_slides, offered
from tests.support.studies import IN_LARGE, LARGE, at, drive, one_study

PIXELS = {"positions": "pixels", "image_size": 160}
# An axial frame spans 80 mm, from R = A = 40 at its top left. So R 21, A 11 lies at 19/80 and 29/80 of its sides.
SHARES = (19 / 80, 29 / 80)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return one_study(tmp_path_factory.mktemp("volumes"), boxes=(LARGE,))


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    return make_slides(tmp_path_factory.mktemp("slides"), microns_per_pixel=5)


def played(bench, agent, options, limits=None):
    """The plan, the episode and its score. No frame is kept, so scoring draws each one again."""
    plan = Plan(Benchmark(bench), options)
    plan.image_limits, planned = limits, plan.episodes[0]
    referee = plan.referee(planned, overread.Budget())
    (agent or plan.controls.oracle)(overread.Environment(referee, planned.assignment.id))
    episode, nothing = referee.episode(planned.assignment.id, 0), Artefacts(bench / "none", lambda sha256: None)
    [score] = plan.suite.score(episode, plan.items_of(planned), plan.benchmark.files, None, nothing)
    return plan, episode, score


def pointing(side, submitted=None):
    def agent(environment):
        environment.call("scroll", position_mm=27)
        point = environment.call("point_to_ras", x=SHARES[0] * side, y=SHARES[1] * side).data["point_ras_mm"]
        environment.submit("tumour", evidence=at(submitted or [round(along) for along in point]))

    return agent


def test_the_brief_the_tools_and_the_captions_follow_the_option(bench):
    def agent(environment):
        shown = environment.call("jump", point_ras_mm=IN_LARGE)
        assert shown.text.endswith("The frame is 160 x 160 pixels. The cursor is at x=38, y=58.")
        assert shown.data["cursor_on_screen"] == pytest.approx([38, 58])
        assert "own pixels" in environment.brief.text and "1000" not in environment.brief.text
        description, schema = offered(environment)["measure"]
        assert "pixels" in description and "maximum" not in str(schema)
        assert "320 x 160 pixels" in environment.call("side_by_side", series="CT").text
        found = environment.call("point_to_ras", x=160 + 38, y=58, frame=3)
        assert found.data["point_ras_mm"][:2] == pytest.approx(IN_LARGE[:2])
        assert "x runs from 0 to 320, and y from 0 to 160" in environment.call("probe", x=200, y=161).text

    drive(bench, agent, **PIXELS)


def test_a_large_frame_takes_positions_beyond_1000(bench):
    def agent(environment):
        _ = environment.brief
        return environment.call("measure", x1=0, y1=1100, x2=1200, y2=1100).data["length_mm"]

    assert drive(bench, agent, positions="pixels", image_size=1200) == pytest.approx(80)


def test_pixels_are_those_of_a_shrunk_frame_in_play_in_scoring_and_on_replay(bench):
    def agent(environment):
        shown = environment.call("jump", point_ras_mm=IN_LARGE)
        assert shown.text.endswith("The frame is 80 x 80 pixels. The cursor is at x=19, y=29.")
        x, y = environment.call("zoom", factor=2, x=19, y=29).data["cursor_on_screen"]
        point = environment.call("point_to_ras", x=x, y=y).data["point_ras_mm"]
        assert point == pytest.approx(IN_LARGE)
        environment.call("scroll", position_mm=31)  # Only this frame grounds the answer, and it depends on the zoom.
        environment.submit("tumour", evidence=at([21, 11, 31]))

    limits = ImageLimits(image_bytes=10**6, request_bytes=10**7, longest_side=80)
    plan, episode, score = played(bench, agent, PIXELS, limits)
    assert score.values["grounded"] == 1 and not score.unscored
    assert repeat_episode(plan, plan.episodes[0], episode, Settings(benchmark_hash="", agent="")) is None


@pytest.mark.parametrize(
    ("options", "side", "meant"),
    [({"image_size": 160}, 160, "pixels"), ({"image_size": 2000, "positions": "pixels"}, 1000, "thousandths")],
)
def test_a_position_in_the_other_unit_is_a_mixup_and_the_notes_suggest_the_option(bench, options, side, meant):
    plan, _, score = played(bench, pointing(side), options)
    assert score.failure == "coordinate_mixup" and f"--positions {meant}" in score.checks[-1].detail
    assert score.values["localization"] == 0
    assert f"--positions {meant}" in plan.suite.reporting().advice([score])[0]
    other = score.model_copy(update={"checks": ()})
    assert not mixup_notes([score, other], plan.suite.options)
    assert not mixup_notes([score] * 2 + [other] * 9, plan.suite.options)


def test_a_conversion_that_the_answer_does_not_use_explains_nothing(bench):
    assert played(bench, pointing(160, submitted=[-20, -20, 27]), {"image_size": 160})[2].failure == "recognition"


def test_pixels_on_a_slide_are_a_mixup_unless_the_run_takes_them(slides):
    def agent(environment):
        _ = environment.brief  # The overview shows 256 level-0 pixels on 128, and the lesion lies from 40 to 80.
        point = environment.call("point_to_pixels", x=30, y=30).data["point_px"]
        environment.submit("tumour", evidence={"points_px": [point]})

    assert played(slides, agent, {"image_size": 128, "positions": "pixels"})[2].passed
    assert played(slides, agent, {"image_size": 128})[2].failure == "coordinate_mixup"
    assert played(slides, agent, {"image_size": 128, "viewer_version": 1})[2].failure == "recognition"


@pytest.mark.parametrize("kind", ["bench", "slides"])
def test_the_oracle_and_the_baseline_work_in_pixels(kind, request):
    bench = request.getfixturevalue(kind)
    plan, _, score = played(bench, None, PIXELS)
    assert score.values["grounded"] == 1
    assert played(bench, plan.suite.playing().baseline(), PIXELS)[2].values["localization"] == 1


def test_the_option_is_stored_only_if_it_is_not_the_default(bench):
    assert "positions" not in Plan(Benchmark(bench), {"positions": "thousandths"}).stored_options
    assert Plan(Benchmark(bench), PIXELS).stored_options["positions"] == "pixels"
