"""What is wrong with a benchmark, found before anyone pays for a run. No check knows a suite."""
