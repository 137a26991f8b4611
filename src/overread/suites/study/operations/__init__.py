"""Track B: operations that make and measure layers in the viewer."""

from overread.suites.study.operations.catalogue import check_options, operation_tools
from overread.suites.study.operations.layers import SlideBench
from overread.suites.study.operations.workbench import Operation, Workbench

__all__ = ["Operation", "SlideBench", "Workbench", "check_options", "operation_tools"]
