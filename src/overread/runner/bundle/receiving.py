"""The owner's side: from a checked archive to a run's episodes. What is absent or unusable scores zero."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from overread.core.benchmark import Benchmark
from overread.core.disk import sha256_of, write_atomically
from overread.core.episode import Episode, Usage
from overread.core.records import parse
from overread.core.results import SubmissionProblems
from overread.core.suite import Played
from overread.errors import some
from overread.runner.bundle.archive import Archive
from overread.runner.bundle.disclosure import restored
from overread.runner.bundle.manifest import without_address
from overread.runner.bundle.packing import shown_in
from overread.runner.bundle.terms import not_applied, plan_for
from overread.runner.folder import ARTEFACTS, RECORD, RunFolder
from overread.runner.plan import Plan, Slot
from overread.runner.scoring import score_episode
from overread.runner.settings import Outside, RunRecord
from overread.runner.verdicts import Verdicts

log = logging.getLogger(__name__)

_NOTE = "Outside submission: scored here from a bundle. Its settings, traces and usage are its sender's word."
_PNG = b"\x89PNG\r\n\x1a\n"
_ABSENT, _ERRORED, _TWICE, _UNREADABLE = "absent", "marked as errored", "given twice", "unreadable"


class Received:
    """A bundle held against the owner's benchmark. Making one checks everything and writes nothing."""

    def __init__(self, archive: Archive, benchmark: Benchmark, options: Mapping[str, object], name: str | None) -> None:
        self._archive = archive
        self.plan = plan_for(archive, benchmark, options)
        sent = archive.manifest.settings
        self.settings = sent.model_copy(
            update={
                "agent": name or f"{' '.join(sent.agent.split())[:200]} (outside)",
                "agent_code": sha256_of([archive.path])[:12],
                "model": without_address(sent.model),
                "options": self.plan.suite.options.model_dump(mode="json"),
                "limit": None,
            }
        )
        self._members: dict[str, list[str]] = defaultdict(list)
        self._files: set[str] = set()
        for member in archive.manifest.files:
            if member.startswith("episodes/"):
                self._index(member)
        self._unknown = sorted(self._members.keys() - {slot.id for slot in self.plan.slots})
        if len(self._unknown) == len(self._members):
            raise archive.refusal("holds no episode of this benchmark")

    def _episode(self, member: str) -> Episode:
        return parse(Episode, self._archive.read(member), file=self._archive.path, place=member)

    def _index(self, member: str) -> None:
        episode, listed = self._episode(member), self._archive.manifest.files
        self._members[f"{episode.assignment[:200]}-r{episode.repeat}"].append(member)
        for shown in shown_in(episode):
            for name in (f"artefacts/{digest}" for digest in shown.artefacts.values()):
                if name not in listed:
                    raise self._archive.refusal("names a file that the bundle does not hold", member)
                self._files.add(name)
            for name in {f"frames/{frame.sha256}.png" for frame in shown.frames} - self._files:
                if name in listed:
                    if not next(self._archive.blocks(name), b"").startswith(_PNG):
                        raise self._archive.refusal("is not a PNG image", name)
                    self._files.add(name)

    def unpack(self, folder: RunFolder, record: RunRecord) -> RunRecord:
        """Store an episode for every slot, and return the record with what a reader must know of them."""
        manifest, unshared = self._archive.manifest, not_applied(self._archive.manifest, self.plan)
        outside = Outside(
            versions=manifest.versions,
            pixels=manifest.pixels,
            repeatable=manifest.played and not unshared and self.plan.suite.results_from != "services",
            notes=(_NOTE,),
        )
        # Said first, so that an interrupted import cannot pass for a run that was played here.
        folder.write(RECORD, record.model_copy(update={"outside": outside}))
        self._keep_files(folder)
        if folder.usage("agent") == Usage():
            folder.keep_usage(manifest.usage)
        zeroed: dict[str, list[str]] = defaultdict(list)
        for slot in self.plan.slots:
            episode = self._usable(slot, folder)
            if isinstance(episode, str):
                zeroed[episode].append(self._name(slot))
                ending = "duplicate" if episode == _TWICE else "missing"
                episode = slot.episode(ending=ending, detail=f"In the bundle, this episode is {episode}.")
            folder.keep_episode(slot, episode)
        problems = SubmissionProblems(
            unknown=tuple(self._unknown),
            duplicate=tuple(sorted(zeroed.get(_TWICE, ()))),
            missing=tuple(sorted(name for why, names in zeroed.items() if why != _TWICE for name in names)),
        )
        cautions = self._cautions(zeroed, unshared)
        for caution in cautions:
            log.warning("%s: %s", self._archive.path, caution)
        outside = outside.model_copy(update={"notes": (_NOTE, *cautions)})
        record = record.model_copy(update={"submission": problems, "outside": outside})
        folder.write(RECORD, record)
        return record

    def _keep_files(self, folder: RunFolder) -> None:
        with TemporaryDirectory(prefix="overread-bundle-") as scratch:
            for name in sorted(self._files):
                if name.startswith("frames/"):
                    write_atomically(folder.frame_path(Path(name).stem), self._archive.read(name))
                else:
                    self._archive.copy(name, path := Path(scratch, "file"))
                    folder.artefacts.keep(path)

    def _usable(self, slot: Slot, folder: RunFolder) -> Episode | str:
        """The slot's episode, or why it has none."""
        members = self._members.get(slot.id, [])
        if len(members) != 1:
            return _TWICE if members else _ABSENT
        episode = self._episode(members[0])
        if episode.fault or episode.ending == "errored":
            return _ERRORED
        if episode.ending in ("missing", "duplicate"):
            return _ABSENT if episode.ending == "missing" else _TWICE
        episode = restored(self.plan, slot, episode, folder)
        return episode if _can_be_scored(self.plan, slot, episode, folder) else _UNREADABLE

    def _name(self, slot: Slot) -> str:
        if slot.assignment.cohort:
            return slot.id
        source = str(self.plan.items_of(slot)[0].reference.source_id)
        repeat = f"repeat {slot.repeat + 1}" if self.settings.repeats > 1 else ""
        return " ".join(filter(None, [source, slot.assignment.part, repeat]))

    def _cautions(self, zeroed: Mapping[str, list[str]], unshared: list[str]) -> list[str]:
        planned, limit = len(self.plan.slots), self._archive.manifest.settings.limit
        cautions = [
            f"Episodes that are {why}, and score zero: {len(names)} of {planned}." for why, names in zeroed.items()
        ]
        if limit and limit < len(self.plan.items):
            cautions.append(f"The sender ran only {limit} of the {len(self.plan.items)} cases. All are scored.")
        if self._unknown:
            cautions.append(f"Episodes that are not of this benchmark, and are ignored: {len(self._unknown)}.")
        if unshared:
            cautions.append(f"The sender played with {some(unshared, 20)}, which this scoring does not use.")
        return cautions


def _can_be_scored(plan: Plan, slot: Slot, episode: Episode, folder: RunFolder) -> bool:
    """A trace that breaks the scorer would be unscored, and so lift the mean. The owner's bad file is no such case."""
    rows = score_episode(plan, slot, episode, Verdicts(folder, None), folder.artefacts)
    if fault := rows[0].fault:
        return fault.reason == "bad_file" and str(folder.root / ARTEFACTS) not in fault.detail
    played = Played(episode, plan.items_of(slot), [row.score for row in rows])
    try:
        plan.suite.analyses([played], plan.benchmark.files, folder.artefacts)
    except Exception:  # noqa: BLE001  (a trace's facts can be any JSON, and its files any bytes)
        return False
    return True
