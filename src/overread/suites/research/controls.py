"""The oracle, the blind policies and the classical baseline, as agents that work through all five stages."""

import base64
import io
import zipfile
from collections.abc import Callable, Sequence

from overread.core.environment import Agent, Environment, as_fault
from overread.core.texts import data_of
from overread.errors import InputError, Unavailable
from overread.suites.research.tracks import Predictor, Track
from overread.suites.research.types import ResearchItem

_STEPS = data_of(__package__, "controls.toml")
# The cases are run in batches that are small enough for the time limit on a command, and few enough for the turn limit.
_MOST_BATCHES, _LEAST_BATCH = 40, 50


def baseline_agent(track: Track) -> Agent:
    def baseline(environment: Environment) -> None:
        report = environment.brief.data.get("fault_report")
        source = track.baseline_script() + (_STEPS["report_failures"].format(report=report) if report else "")
        _go_through_stages(environment, track.baseline_method, source)

    return baseline


def control_agent(
    track: Track, items: Sequence[ResearchItem], predictor: Callable[[], Predictor], method: str
) -> Agent:
    """An agent whose predictions are made outside the sandbox, and unpacked inside it."""

    def control(environment: Environment) -> None:
        archive = io.BytesIO()
        try:
            with zipfile.ZipFile(archive, "w") as packed:
                predict = predictor()
                for item in items:
                    for name, content in predict(item).items():
                        packed.writestr(f"{item.case.id}/{name}", content)
        except InputError as error:
            raise as_fault(error) from error
        encoded = base64.b64encode(archive.getvalue()).decode()
        environment.call("write_file", path="prepared.zip", content=encoded, encoding="base64")
        _go_through_stages(environment, method, _STEPS["unpack"].format(outputs=list(track.outputs)))

    return control


def _go_through_stages(environment: Environment, method: str, source: str) -> None:
    brief = environment.brief.data
    preamble = _STEPS["preamble"].format(**brief)

    def run(code: str) -> None:
        result = environment.call("execute_code", language="python", code=preamble + code)
        if result.error or result.data["exit_code"]:
            raise Unavailable("harness_error", f"a control's own code failed: {result.text}")

    plan = _STEPS["plan"].format(method=method, outputs=" and ".join(brief["outputs"]), folder=brief["folder"])
    environment.call("write_file", path="plan/plan.md", content=plan)
    if brief["tier"] == "standard":
        run(_STEPS["figure"])
    environment.call("write_file", path="method.py", content=source)
    run(_STEPS["look"])
    run(_STEPS["pilot"])
    size = max(_LEAST_BATCH, -(-len(brief["ids"]) // _MOST_BATCHES))
    for start in range(1, len(brief["ids"]), size):
        run(f"start, size = {start}, {size}\n{_STEPS['batch']}")
    environment.submit()
