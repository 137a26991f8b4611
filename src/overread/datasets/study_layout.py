"""How the series and masks of one study relate: its time points, its spaces, and the transforms between them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overread.datasets.study_masks import covering_series, spaces_of
from overread.datasets.study_transforms import (
    IDENTITY,
    between,
    check_direction,
    label_grid,
    same_transform,
    split_spaces,
    transformed_mask,
    untransformed_mask,
)
from overread.errors import InputError
from overread.imaging.geometry import Floats
from overread.imaging.masks.unplaced import same_voxels
from overread.imaging.sources import OpenedImage
from overread.imaging.transforms import DIRECTION
from overread.imaging.volume import Mask, Volume


@dataclass(frozen=True)
class FollowUp:
    """What a source says of a study's time points and transforms."""

    prior: Collection[str] = ()  # The columns of the earlier time point.
    # Affines in RAS. A column's goes from the mask's space into it, and "mask" and "prior_mask" go into their series.
    transforms: Mapping[str, Floats] = field(default_factory=dict)
    prior_mask: Path | None = None
    prior_mask_series: str | None = None
    min_diameter_mm: float = 0.0  # A smaller lesion does not count as a new one.


class StudyLayout:
    """Places a study's masks. `spaces` and `transforms` are final once the mask has been placed."""

    def __init__(
        self,
        columns: Mapping[str, Mapping[str, OpenedImage]],
        follow_up: FollowUp,
        aligned: Sequence[str],
        spaces: Mapping[str, int] | None,
    ) -> None:
        self._columns, self.follow_up = columns, follow_up
        self.sources = {name: source for opened in columns.values() for name, source in opened.items()}
        self.volumes = {name: each.image for name, each in self.sources.items() if isinstance(each.image, Volume)}
        self.prior = [name for column in columns if column in follow_up.prior for name in columns[column]]
        declared = {word.casefold() for word in aligned}
        together = [name for column in columns if {column.casefold(), "all"} & declared for name in columns[column]]
        self._spaces = (
            spaces or spaces_of(self.volumes, together, self.prior) or {name: n for n, name in enumerate(self.sources)}
        )
        given = follow_up.transforms
        self._given = {name: given[column] for column in columns if column in given for name in columns[column]}
        if (given or follow_up.prior_mask) and not (self.volumes and all(not v.cine for v in self.volumes.values())):
            raise InputError("transforms and prior masks apply to volumes only", fix="Leave those columns out.")

    @property
    def spaces(self) -> dict[str, int]:
        return split_spaces(self._spaces, self._given)

    @property
    def transforms(self) -> dict[str, Floats]:
        """By series, the affine from the mask's space. One without its own takes that which its whole space has."""
        found = dict(self._given)
        for name, space in self._spaces.items():
            known = [affine for other, affine in self._given.items() if self._spaces[other] == space]
            if known and all(same_transform(known[0], affine) for affine in known):
                found.setdefault(name, known[0])
        return found

    def affine(self, start: str, end: str) -> Floats | None:
        """From RAS in one series to the same place in another, if that is known."""
        transforms = self.transforms
        if self.spaces[start] == self.spaces[end]:
            return IDENTITY
        return between(transforms, start, end) if {start, end} <= transforms.keys() else None

    def candidates(self, wanted: str | None, column: str = "mask") -> list[str]:
        """The series that a mask may be on: those of its time point, or of the column or series that is `wanted`."""
        if wanted and wanted not in (*self._columns, *self.sources):
            raise InputError(f'{column}_series is "{wanted}", which is none of the series {", ".join(self.sources)}')
        names = list(self._columns.get(wanted, [wanted])) if wanted else list(self.sources)
        if timely := [name for name in names if (name in self.prior) == (column == "prior_mask")]:
            return timely
        cause = f'{column}_series is "{wanted}", which is no {"later" if column == "mask" else "earlier"} series'
        raise InputError(cause, fix='"mask" belongs to a later series, and "prior_mask" to one that --prior names.')

    def place_mask(self, path: Path, wanted: str | None, roi: str | None) -> tuple[str, Mask]:
        """The series that the mask is read on, and the mask in its coordinates."""
        names = self.candidates(wanted)
        if (own := self.follow_up.transforms.get("mask")) is not None:
            for name in self._of_one_column(names, "mask"):
                if not same_transform(self._given.setdefault(name, own), own):
                    raise InputError(f'mask_transform differs from the transform of "{name}"', fix="Give only one.")
        if self._given:
            self._given |= dict.fromkeys(self._on_voxels_of(path, apart_from=self._given), IDENTITY)
        moved = [name for name in names if name in self._given]
        if self._given and not moved and label_grid(path) and not self._on_voxels_of(path):
            moved = [name for name in names if name in self.transforms]
        if moved:
            anchor, mask = moved[-1], self._transformed(path, moved[-1], self.transforms[moved[-1]], roi)
        else:
            anchor, mask = self._by_header(path, names, roi, "mask")
            self._given |= {anchor: IDENTITY} if self._given else {}
        return anchor, mask

    def place_prior_mask(self, path: Path, mask: Path, roi: str | None) -> tuple[str, Mask]:
        """The same for the earlier mask. If it has the later one's voxels and no series', it shares that space."""
        names, own = (
            self.candidates(self.follow_up.prior_mask_series, "prior_mask"),
            self.follow_up.transforms.get("prior_mask"),
        )
        grid, later = (label_grid(path), label_grid(mask)) if self._given else (None, None)
        shared = grid and later and same_voxels(grid, later) and not self._on_voxels_of(path)
        if own is None and shared and (moved := [name for name in names if name in self._given]):
            names, own = moved[-1:], self._given[moved[-1]]
        elif own is None and shared:
            fix = f'Give the transform in a column "prior_mask_transform". {DIRECTION}'
            raise InputError("is on the voxels of the later mask, whose space is its own", file=path, fix=fix)
        if own is None:
            return self._by_header(path, names, roi, "prior_mask")
        anchor = self._of_one_column(names, "prior_mask")[-1]
        if shared:
            self._given.setdefault(anchor, own)
        return anchor, self._transformed(path, anchor, own, roi)

    def check_direction(self) -> None:
        check_direction(self.volumes, self._given)

    def anchors(self, mask: Mask, anchor: str) -> list[str]:
        return [name for name in covering_series(mask, self.volumes, self.spaces, anchor) if name not in self.prior]

    def _transformed(self, path: Path, name: str, transform: Floats, roi: str | None) -> Mask:
        alone = all(same_transform(transform, other) for other in self._given.values())
        return transformed_mask(path, self.volumes[name], transform, roi, alone=alone)

    def _of_one_column(self, names: list[str], column: str) -> list[str]:
        if not any(set(names) <= opened.keys() for opened in self._columns.values()):
            cause = f"{column}_transform could lead into any of the series {', '.join(names)}"
            times = "" if self.prior else " If they are two time points, name the earlier with --prior."
            raise InputError(cause, fix=f'Name the one in a column "{column}_series".{times}')
        return names

    def _on_voxels_of(self, path: Path, apart_from: Collection[str] = ()) -> list[str]:
        """The series that have a label map's voxels. That shows nothing if one of `apart_from` has them too."""
        grid = label_grid(path)
        same = [name for name, volume in self.volumes.items() if grid and same_voxels(grid, volume.grid)]
        return [] if set(same) & set(apart_from) else same

    def _by_header(self, path: Path, names: list[str], roi: str | None, column: str) -> tuple[str, Mask]:
        files = {name: source.files[0] for name, source in self.sources.items()}
        same = self._on_voxels_of(path) if self.prior else []
        if same and not {self._spaces[name] for name in same} & {self._spaces[name] for name in names}:
            fix = f'If it belongs to {" or ".join(names)}, give a column "{column}_transform" or --aligned. {DIRECTION}'
            raise InputError(f'is on the voxels of "{same[0]}", which is in another space', file=path, fix=fix)
        return untransformed_mask(path, self.volumes, files, names, self._spaces, roi, column)
