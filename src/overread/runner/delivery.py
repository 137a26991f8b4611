"""Summing up what a run's model was really sent, and which versions of it replied."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from pydantic import JsonValue

from overread.core.episode import Episode
from overread.core.model import ModelSettings, unsent_settings
from overread.core.results import Delivery

log = logging.getLogger(__name__)


def delivery_of(episodes: Iterable[Episode]) -> Delivery | None:
    """The sum over the finished episodes, or None if they record nothing of the kind."""
    served: Counter[str] = Counter()
    sent: dict[str, list[JsonValue]] = defaultdict(list)
    shrunk = dropped = 0
    for episode in episodes:
        if episode.fault:
            continue
        served.update({reply.served for reply in episode.replies if reply.served})
        for name, value in (pair for reply in episode.replies for pair in reply.sent.items()):
            if value not in sent[name]:
                sent[name].append(value)
        shrunk += any(frame.drawn_size != (frame.width, frame.height) for frame in episode.frames)
        dropped += any(reply.frames_dropped for reply in episode.replies)
    delivery = Delivery(
        served=dict(sorted(served.items())),
        sent={name: values[0] if len(values) == 1 else values for name, values in sent.items()},
        frames_shrunk=shrunk,
        frames_dropped=dropped,
    )
    return None if delivery == Delivery() else delivery


def delivery_notes(delivery: Delivery, model: ModelSettings) -> list[str]:
    """What a reader of the results must know. Several versions in one run are also logged as a warning."""
    notes = unsent_settings(model, delivery.sent)
    if len(delivery.served) > 1:
        versions = ", ".join(f"{name} in {count}" for name, count in delivery.served.items())
        notes.append(f"The scores mix {len(delivery.served)} versions of the model. By episodes: {versions}.")
        log.warning("%s To measure one, give --model its full name and choose another --out.", notes[-1])
    if count := delivery.frames_shrunk:
        notes.append(f"In {count} of the episodes, frames were shrunk to fit the model's image limits.")
    if (count := delivery.frames_dropped) and not model.keep_images:
        notes.append(f"In {count} of the episodes, the oldest frames were left out of requests that grew too large.")
    return notes
