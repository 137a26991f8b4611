"""Turning a bundle into a run on the owner's benchmark. An episode that is absent or unusable scores zero.

The sender chooses the mode. The owner chooses every option that costs money or affects the scores.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from overread.core.benchmark import Benchmark
from overread.core.contract import Played
from overread.core.disk import sha256_of, write_atomically
from overread.core.episode import Episode, Usage
from overread.core.plugins import load_plugin
from overread.core.records import parse
from overread.core.results import SubmissionProblems
from overread.errors import InputError, some
from overread.runner.bundle import (
    BUNDLE_MANIFEST,
    WITHHELD,
    BundleArchive,
    BundleManifest,
    without_address,
    without_text,
)
from overread.runner.bundle.packing import restore_references, shown_in
from overread.runner.folder import ARTEFACTS, RECORD, RunFolder
from overread.runner.plan import Plan, PlannedEpisode, implied_options
from overread.runner.record import BundleOrigin, RunRecord
from overread.runner.scoring import VerdictCache, score_episode

log = logging.getLogger(__name__)

_NOTE = "Outside submission: scored here from a bundle. Its settings, traces and usage are its sender's word."
_PNG = b"\x89PNG\r\n\x1a\n"
_ABSENT, _ERRORED, _TWICE, _UNREADABLE = "absent", "marked as errored", "given twice", "unreadable"

MOST_REPEATS = 100


class ReceivedBundle:
    """A bundle that has been checked against the owner's benchmark. Only `unpack` writes anything."""

    def __init__(
        self, archive: BundleArchive, benchmark: Benchmark, options: Mapping[str, object], name: str | None
    ) -> None:
        self._archive = archive
        self.plan = _plan_for(archive, benchmark, options)
        sent = archive.manifest.settings
        self.plan.image_limits = sent.image_limits
        self.settings = sent.model_copy(
            update={
                "agent": name or f"{' '.join(sent.agent.split())[:200]} (outside)",
                "agent_code": sha256_of([archive.path])[:12],
                "model": without_address(sent.model),
                "options": self.plan.stored_options,
                "limit": None,
            }
        )
        self._members: dict[str, list[str]] = defaultdict(list)
        self._files: set[str] = set()
        for member in archive.manifest.files:
            if member.startswith("episodes/"):
                self._index(member)
        self._unknown = sorted(self._members.keys() - self.plan.by_id.keys())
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
        """Store a record for every planned episode, and return the run's record with notes on the bundle."""
        manifest, unapplied = self._archive.manifest, _unapplied_options(self._archive.manifest, self.plan)
        outside = BundleOrigin(
            versions=manifest.versions,
            pixels=manifest.pixels,
            repeatable=manifest.played and not unapplied and self.plan.suite.playing().results_from != "services",
            notes=(_NOTE,),
        )
        # This is written first, so that an interrupted import cannot pass for a run that was played here.
        folder.write(RECORD, record.model_copy(update={"outside": outside}))
        self._keep_files(folder)
        if folder.usage("agent") == Usage():
            folder.keep_usage(manifest.usage)
        zeroed: dict[str, list[str]] = defaultdict(list)
        for planned in self.plan.episodes:
            episode = self._usable(planned, folder)
            if isinstance(episode, str):
                zeroed[episode].append(self._name(planned))
                ending = "duplicate" if episode == _TWICE else "missing"
                episode = planned.episode(ending=ending, detail=f"In the bundle, this episode is {episode}.")
            folder.keep_episode(planned, episode)
        problems = SubmissionProblems(
            unknown=tuple(self._unknown),
            duplicate=tuple(sorted(zeroed.get(_TWICE, ()))),
            missing=tuple(sorted(name for why, names in zeroed.items() if why != _TWICE for name in names)),
        )
        cautions = self._cautions(zeroed, unapplied)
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

    def _usable(self, planned: PlannedEpisode, folder: RunFolder) -> Episode | str:
        """The bundle's record of this episode, or the reason why it has no usable one."""
        members = self._members.get(planned.id, [])
        if len(members) != 1:
            return _TWICE if members else _ABSENT
        episode = self._episode(members[0])
        if episode.fault or episode.ending == "errored":
            return _ERRORED
        if episode.ending in ("missing", "duplicate"):
            return _ABSENT if episode.ending == "missing" else _TWICE
        episode = restore_references(self.plan, planned, episode, folder)
        return episode if _can_be_scored(self.plan, planned, episode, folder) else _UNREADABLE

    def _name(self, planned: PlannedEpisode) -> str:
        if planned.assignment.cohort:
            return planned.id
        source = str(self.plan.items_of(planned)[0].reference.source_id)
        repeat = f"repeat {planned.repeat + 1}" if self.settings.repeats > 1 else ""
        return " ".join(filter(None, [source, planned.assignment.part, repeat]))

    def _cautions(self, zeroed: Mapping[str, list[str]], unapplied: list[str]) -> list[str]:
        total, limit = len(self.plan.episodes), self._archive.manifest.settings.limit
        cautions = [
            f"Episodes that are {why}, and score zero: {len(names)} of {total}." for why, names in zeroed.items()
        ]
        if limit and limit < len(self.plan.items):
            cautions.append(f"The sender ran only {limit} of the {len(self.plan.items)} cases. All are scored.")
        if self._unknown:
            cautions.append(f"Episodes that are not of this benchmark, and are ignored: {len(self._unknown)}.")
        if unapplied:
            cautions.append(f"The sender played with {some(unapplied, 20)}, which this scoring does not use.")
        return cautions


def _can_be_scored(plan: Plan, planned: PlannedEpisode, episode: Episode, folder: RunFolder) -> bool:
    """Whether the scorer accepts the episode, or fails only on a file of the owner's.

    An episode that breaks the scorer must score zero. Left unscored, it would raise the sender's mean.
    """
    rows = score_episode(plan, planned, episode, VerdictCache(folder, None), folder.artefacts)
    if fault := rows[0].fault:
        return fault.reason == "bad_file" and str(folder.root / ARTEFACTS) not in fault.detail
    played = Played(episode, plan.items_of(planned), [row.score for row in rows])
    try:
        plan.suite.reporting().analyses([played], plan.benchmark.files, folder.artefacts)
    except Exception:  # noqa: BLE001  (a trace's facts can be any JSON, and its files any bytes)
        return False
    return True


def _plan_for(archive: BundleArchive, benchmark: Benchmark, options: Mapping[str, object]) -> Plan:
    """Plan the whole benchmark, whatever limit the sender set. `options` are the owner's."""
    sent, ours = archive.manifest.settings, benchmark.manifest
    if sent.benchmark_hash != ours.digest:
        theirs = f'"{archive.manifest.benchmark[:80]}" {sent.benchmark_hash[:12]}'
        cause = f'was made on {theirs}, and {benchmark.root} is "{ours.name}" {ours.digest[:12]}'
        raise InputError(cause, file=archive.path, fix="Score it on the version that it was made on.")
    if sent.human and (sent.model or sent.repeats > 1 or archive.manifest.usage.tokens):
        raise archive.refusal("says that a person read it, but has a model, tokens or repeats", BUNDLE_MANIFEST)
    if sent.repeats > MOST_REPEATS:
        raise InputError(f"has {sent.repeats} repeats, over the limit of {MOST_REPEATS}", file=archive.path)
    if barred := sorted(sent.options.keys() - load_plugin("suite", ours.suite).option_rules.portable):
        raise archive.refusal(f"sets options that only the benchmark's owner may set: {some(barred)}", BUNDLE_MANIFEST)
    played = {**implied_options(benchmark, sent.options), **sent.options}
    for name in options.keys() & played.keys():
        if options[name] != played[name]:
            cause = f"was played with {_flag(name, played[name])}, not {options[name]}"
            raise InputError(cause, file=archive.path, fix="Leave the option out.")
    try:
        plan = Plan(benchmark, {**played, **options}, repeats=sent.repeats)
        plan.require_fitting_player(human=sent.human)
    except InputError as error:
        raise error.at(archive.path) from error
    return plan


def _unapplied_options(manifest: BundleManifest, plan: Plan) -> list[str]:
    """The sender's options that this scoring does not use, written as flags."""
    used = plan.suite.options.model_dump(mode="json")
    return [
        _flag(name, value)
        for name, value in without_text(manifest.left_out).items()
        if name in used and value != used[name]
    ]


def _flag(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    return flag if value is True or value == WITHHELD else f"{flag} {json.dumps(value).strip(chr(34))[:80]}"
