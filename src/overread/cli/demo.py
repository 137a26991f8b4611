import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, echo

import overread
from overread.cli import flags
from overread.cli.results import print_rows
from overread.cli.terminal import progress, say, working

if TYPE_CHECKING:
    from overread.api.demonstration import Demonstration


def command(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it all.")] = Path("overread-demo"),
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    json: flags.Json = False,
) -> None:
    """Try Overread on generated data. It needs no key and no network."""
    with working(), progress() as watch:
        shown = overread.demo(out, model=flags.model_settings(model, base_url=base_url), on_progress=watch)
    if json:
        echo(shown.model_dump_json(indent=2))
    else:
        _summarise(shown)
    raise Exit(0 if all(results.complete for results in shown.runs) else 1)


def _summarise(shown: "Demonstration") -> None:
    from overread.reports.wording import agent_name, figure, incomplete_text

    rows = [["suite", "benchmark", "agent", "metric", "blind floor", "score", "oracle", ""]]
    for results in shown.runs:
        key, estimate = next(iter(results.metrics.items()))
        values = (results.controls.blind.get(key), estimate.value, results.controls.oracle.get(key))
        agent = agent_name(results)
        rows.append([results.suite, results.benchmark, agent, key, *map(figure, values), incomplete_text(estimate)])
    say("All of this data is synthetic, so the scores say nothing about medicine.")
    print_rows(rows)
    compiled = shown.compiled
    say(f"\nThe compiler made tasks of these columns: {', '.join(compiled.tasks)}.")
    say(f"It rejected: {', '.join(f'{field} ({rule})' for field, rule in compiled.rejected.items())}.")
    say(f"\nReport: {shown.report}\n\nTry next:")
    say(f"  overread audit {shlex.quote(compiled.benchmark)}")
    say(f"  overread compare {shlex.join(compiled.runs)}")
