"""The base of every importer's options, and the options that several importers share.

An importer declares its own subclass of `ImportOptions`. The flags of `overread import` are made from these records,
and a field's description is its help text.
"""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from overread.core.records import Flag, Record

Split = Annotated[str | None, Field(description="Import only this split.")]
QuestionText = Annotated[str | None, Field(description="The question, for rows that have none.")]
ImageFolder = Annotated[Path | None, Flag(metavar="DIR"), Field(description="The folder that image paths start from.")]
LabelTable = Annotated[Path | None, Flag(metavar="TABLE"), Field(description="The label table, if it is apart.")]
SheetName = Annotated[str | None, Field(description="The workbook's sheet.")]
ColumnRoles = Annotated[
    dict[str, str], Flag("--column", metavar="ROLE=NAME"), Field(description="A column's role. Repeatable.")
]
SkipMissing = Annotated[bool, Field(description="Leave out rows whose images are not here.")]
CopyFiles = Annotated[bool, Flag("--copy"), Field(description="Copy large images too, instead of referring to them.")]
StripHeaders = Annotated[bool, Field(description="Store the volumes without their headers.")]
RoiPattern = Annotated[
    str | None, Flag(metavar="PATTERN"), Field(description="The mask's structures that count, as in 'GTV*' or '1,4'.")
]


class ImportOptions(Record):
    """The options that every importer takes."""

    suite: str | None = Field(default=None, description="The suite to make, where the source allows several.")
    name: str | None = Field(default=None, description="The benchmark's name.")
    limit: int | None = Field(default=None, ge=1, description="Import only the first cases.")


class TableOptions(ImportOptions):
    """The options of the importers that read a user's table with a row for each case."""

    split: Split = None
    question: QuestionText = None
    images: ImageFolder = None
    sheet: SheetName = None
    columns: ColumnRoles = {}
    where: Annotated[dict[str, str], Flag(metavar="NAME=VALUE")] = Field(
        default={}, description="Keep only such rows. Repeatable."
    )
    skip_missing: SkipMissing = False
    options: Annotated[tuple[str, ...], Flag(metavar="A|B", separator="|")] = Field(
        default=(), description="The options, where rows have none."
    )
    copy_files: CopyFiles = False


class NamedOptions(TableOptions):
    """What a plug-in's importer gets if it lists its options by name, or lists none.

    Such plug-ins may read any of these attributes, so none may be removed. New options do not belong here.
    """

    item_type: Annotated[str | None, Flag("--type")] = None
    labels: LabelTable = None
    roi: RoiPattern = None
    negative: tuple[str, ...] = ()
    aligned: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    strip: StripHeaders = False
    unregistered: bool = False
    degrade: str | None = None
    seed: int = 0
    data_range: float | None = Field(default=None, gt=0)
    task: Path | None = None
