"""The `sources` part of a specification: which files hold the annotations, and which column plays which role."""

from typing import Literal

from pydantic import Field

from overread.core.records import Record

Level = Literal["patient", "study", "image", "lesion"]
Medium = Literal["picture", "volume", "slide"]


class Layout(Record):
    """All that was found out or told about the files. Reading by it involves no further guess.

    Paths are absolute in memory, and relative to the specification's file on disk.
    """

    table: str = Field(description="A table, a COCO file or a folder of Pascal VOC files.")
    images: str | None = Field(default=None, description="The folder under which the images and masks lie.")
    medium: Medium = "picture"
    group: str | None = Field(default=None, description="The column by which items are grouped, mostly the patient.")
