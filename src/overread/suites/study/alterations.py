"""What each setting needs to know about a run's cases, and what the results say about it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from overread.core.alterations import BLUR_SHARE, REGION_SETTINGS, DonorPool, Setting
from overread.core.contract import Assignment
from overread.core.files import Files
from overread.core.panel import Picture
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.covers import left_out_note
from overread.suites.study.regions import plan_regions
from overread.suites.study.types import StudyCase, StudyItem, StudySettings
from overread.suites.study.viewer.images import HIDDEN_SETTINGS, Alteration, CaseImages, DonorSeries, shares_coordinates


class AlteredCases:
    """How a run's cases are altered. That is decided on the whole benchmark, so that `--limit` changes nothing."""

    def __init__(self, setting: Setting, settings: StudySettings) -> None:
        self._setting = setting
        self._settings = settings
        self._words = data_of(__package__, "settings.toml").get(setting, {})
        self._by_case: dict[str, Alteration] = {}
        self._left_out: dict[str, str] = {}

    def disclose(
        self, assignments: Sequence[Assignment[StudyCase]], whole: Sequence[StudyItem], files: Files
    ) -> list[Assignment[StudyCase]]:
        """The assignments of the cases that can be altered. Their alterations are kept for the report's pictures."""
        ids = {each.id for each in assignments}
        if self._setting == "swapped":
            self._by_case = _donors(ids, whole)
        elif self._setting in REGION_SETTINGS:
            planned = plan_regions(self._setting, ids, whole, files, self._settings)
            self._by_case = {case: each for case, each in planned.items() if isinstance(each, Alteration)}
            self._left_out = {case: each for case, each in planned.items() if isinstance(each, str)}
            if not self._by_case:
                reasons = "; ".join(sorted(set(self._left_out.values())))
                fix = "Outlines come from the manifest's mask column. No-image, blurred and swapped need none."
                raise InputError(f"no case can be played under --setting {self._setting}: {reasons}", fix=fix)
        return [
            replace(each, disclosed=self._of(each.id).model_dump(mode="json", exclude_defaults=True))
            for each in assignments
            if each.id not in self._left_out
        ]

    def images(self, case: StudyCase, files: Files) -> CaseImages:
        return CaseImages(case, files, self._setting, self._of(case.id))

    def captioned(self, picture: Picture) -> Picture:
        return replace(picture, caption=", ".join(filter(None, [picture.caption, self._words.get("caption")])))

    def notes(self, items: Sequence[StudyItem]) -> list[str]:
        own = data_of(__package__, "settings.toml")["findings"].get(self._setting) if self._settings.findings else None
        notes = [note.format(blur=BLUR_SHARE) for note in own or self._words.get("notes", ())]
        apart = sum(not all(shares_coordinates(series, item.case) for series in item.case.series) for item in items)
        if apart and self._setting in HIDDEN_SETTINGS:
            notes.append(data_of(__package__, "settings.toml")["emptied"]["note"].format(count=apart))
        if self._left_out:
            notes.append(left_out_note(self._left_out, len(self._left_out) + len(self._by_case)))
        return notes

    def _of(self, case: str) -> Alteration:
        return self._by_case.get(case, _NOTHING)


_NOTHING = Alteration()


def _donors(ids: Collection[str], whole: Sequence[StudyItem]) -> dict[str, Alteration]:
    """Each case's donors. Those with the same series come first."""
    pool = DonorPool(whole, _files_of, lambda case: frozenset((s.name, s.modality, s.units) for s in case.series))
    cases = {_files_of(item.case): item.case for item in whole}
    return {
        item.case.id: Alteration(donors=[_matched(item.case, cases[files]) for files in pool.for_item(item)])
        for item in whole
        if item.case.id in ids
    }


def _files_of(case: StudyCase) -> tuple[str, ...]:
    return tuple(series.file for series in case.series)


def _matched(case: StudyCase, donor: StudyCase) -> dict[str, DonorSeries]:
    """A series of the donor for each of the case's: that of its name, else of its modality, else the least used."""
    used = Counter(series.name for series in case.series)
    matched = {}
    for own in case.series:
        best = min(donor.series, key=lambda its: (its.name != own.name, its.modality != own.modality, used[its.name]))
        used[best.name] += 1
        matched[own.name] = DonorSeries(file=best.file, inverted=best.inverted)
    return matched
