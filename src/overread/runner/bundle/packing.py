"""The sender's side: a run's episodes and their files, and nothing that was derived from the references."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from overread.core.disk import sha256_of
from overread.core.episode import Episode, Shown
from overread.errors import InputError, some
from overread.runner.bundle.archive import require_replaceable, write_archive
from overread.runner.bundle.disclosure import withheld
from overread.runner.bundle.manifest import MANIFEST, BundleManifest, without_address, without_text
from overread.runner.bundle.paths import LocalPaths
from overread.runner.folder import NOT_RUN, RunFolder
from overread.runner.plan import Plan


def shown_in(episode: Episode) -> Iterator[Shown]:
    return filter(None, (episode.brief, *(call.result for call in episode.calls), episode.left))


def pack(plan: Plan, folder: RunFolder, target: Path, *, pixels: bool) -> BundleManifest:
    require_replaceable(target)
    record, portable = folder.record(), plan.suite.portable_options
    defaults = plan.suite.options_type().model_dump(mode="json")
    options = record.settings.options
    left_out = {name: value for name, value in options.items() if name not in portable and value != defaults.get(name)}
    texts = (each for value in left_out.values() for each in (value if isinstance(value, list) else [value]))
    named = (Path(text.partition(":")[0]) for text in texts if isinstance(text, str) and text.startswith("/"))
    local = LocalPaths([folder.root, plan.benchmark.root, *plan.benchmark.files.source_folders(), *named])
    members: dict[str, Path] = {}
    with TemporaryDirectory(prefix="overread-bundle-") as scratch:
        for slot in plan.slots:
            episode = folder.episode(slot)
            if episode.fault and episode.fault.reason == NOT_RUN:
                continue
            episode = local.episode(withheld(plan, slot, episode))
            members |= _files(plan, folder, episode, pixels=pixels)
            members[f"episodes/{slot.id}.json"] = path = Path(scratch, slot.id)
            path.write_bytes(folder.secrets.mask(episode.model_dump_json()).encode())
        if not members:
            raise InputError("has no episodes", file=folder.root, fix="Repeat the `run` command to play them.")
        model = without_address(record.settings.model)
        settings = {
            "agent": local.text(record.settings.agent),
            "model": model and model.model_copy(update={"name": local.text(model.name)}),
            "options": {name: value for name, value in options.items() if name in portable},
        }
        manifest = BundleManifest(
            benchmark=plan.benchmark.manifest.name,
            settings=record.settings.model_copy(update=settings),
            left_out=without_text(left_out),
            versions=record.versions,
            usage=folder.usage("agent"),
            played=record.outside.repeatable if record.outside else record.submission is None,
            pixels=pixels,
            files={name: sha256_of([members[name]]) for name in sorted(members)},
        )
        text = folder.secrets.mask(manifest.model_dump_json(indent=1)) + "\n"
        write_archive(target, (MANIFEST, text.encode()), members)
    return manifest


def _files(plan: Plan, folder: RunFolder, episode: Episode, *, pixels: bool) -> dict[str, Path]:
    made = [pair for shown in shown_in(episode) for pair in shown.artefacts.items()]
    if not pixels and (images := [name for name, _ in made if plan.suite.holds_pixels(name)]):
        cause = f"cannot be scored without outputs that are themselves images ({some(images, 2)})"
        raise InputError(cause, file=folder.root, fix="If you may share them, add --pixels.")
    files = {f"artefacts/{digest}": folder.artefacts.path(digest) for _, digest in made}
    for digest in (frame.sha256 for shown in shown_in(episode) for frame in shown.frames if pixels):
        if not (path := folder.frame_path(digest)).is_file():
            raise InputError("is missing", file=path, fix="Leave out --pixels.")
        files[f"frames/{digest}.png"] = path
    return files
