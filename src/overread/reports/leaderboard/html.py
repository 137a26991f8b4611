"""The leaderboard as part of a page. It needs no script."""

from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from overread.reports.leaderboard import confusion
from overread.reports.leaderboard.figures import TEMPLATES, cost_figure, score_axis
from overread.reports.leaderboard.sections import sections_of
from overread.reports.stored import StoredRun

STYLE = files(__package__).joinpath("templates", "leaderboard.css").read_text("utf-8")


def leaderboard(runs: Sequence[StoredRun], *, by: Sequence[str] = ()) -> Markup:
    """A section for each test that the runs took. `by` names columns of the source to split scores by."""
    html = TEMPLATES.get_template("leaderboard.html").render(
        sections=sections_of(runs, by), cost_figure=cost_figure, score_axis=score_axis, confusion=confusion
    )
    return Markup(html)
