"""Drafting tool-use tasks from a `qa` benchmark, and the sheet on which people review them."""

from overread.compiler.authoring.drafts import DraftingModel, write_drafts
from overread.compiler.authoring.sheet import write_sheet

__all__ = ["DraftingModel", "write_drafts", "write_sheet"]
