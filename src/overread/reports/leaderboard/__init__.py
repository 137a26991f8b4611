"""Runs side by side: who leads, on what, how they fail, and at what cost."""

from overread.reports.leaderboard.export import export_leaderboard
from overread.reports.leaderboard.html import STYLE, leaderboard
from overread.reports.leaderboard.subgroups import subgroup_labels

__all__ = ["STYLE", "export_leaderboard", "leaderboard", "subgroup_labels"]
