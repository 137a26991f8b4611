"""What the controls report as faulty."""

import json
from collections.abc import Callable
from dataclasses import replace

from overread.core.contract import Controls
from overread.core.environment import Agent, Environment, as_fault
from overread.errors import InputError
from overread.suites.research.faults.planting import CUT_OFF, REPORT, FaultPlanter, PlantedFault

_CRASHES = "For faults, the shortcut reports the files that fail to load, which are those that were cut off."


def with_fault_reports(controls: Controls, planter: FaultPlanter) -> Controls:
    """The oracle reports every fault, the blind policies none, and one more shortcut what would crash a loader."""

    def reporting(agent: Agent, noticed: Callable[[PlantedFault], bool]) -> Agent:
        def control(environment: Environment) -> None:
            try:
                faults = planter.faults(environment.brief.data["repeat"])
            except InputError as error:
                raise as_fault(error) from error
            report = {fault.case: fault.kind for fault in faults if noticed(fault)}
            environment.call("write_file", path=REPORT, content=json.dumps(report))
            agent(environment)

        return control

    return replace(
        controls,
        oracle=reporting(controls.oracle, lambda fault: True),
        shortcut=[*controls.shortcut, reporting(controls.blind[0], lambda fault: fault.kind == CUT_OFF)],
        shortcut_note=f"{controls.shortcut_note} {_CRASHES}",
        every_repeat=True,
    )
