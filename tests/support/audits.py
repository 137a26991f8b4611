"""A suite's own audit of a benchmark, without the common checks."""

from overread.core.benchmark import Benchmark, Description, Provenance
from overread.core.plugins import load_plugin


def suite_findings(root):
    """By check. Every case must also be able to say what it exposes."""
    benchmark = Benchmark(root)
    kind = load_plugin("suite", benchmark.manifest.suite)
    options = kind.options_type(**({"allow_drafts": True} if kind.name == "tools" else {}))
    suite, items = kind(benchmark.manifest.settings, options), benchmark.items(kind.case_type, kind.reference_type)
    assert all(scan.startswith("public/") for item in items for scan in suite.auditing().exposure(item).scans)
    return {finding.check: finding for finding in suite.auditing().findings(items, benchmark.files)}


def examples_of(root):
    return {check: list(finding.examples) for check, finding in suite_findings(root).items()}


def publish(writer, suite, **settings):
    return writer.publish(
        Description(name="t", suite=suite, settings=settings, provenance=Provenance(importer="t"))
    ).root
