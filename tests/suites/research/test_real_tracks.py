import pytest

import overread
from tests.support.research import codes_of
from tests.support.studies import values_of


@pytest.mark.parametrize(
    ("kind", "source", "options"),
    [
        ("msd", "msd-hippocampus", {"limit": 6}),
        ("enhancement", "soft-tissue-sarcoma-ibsi/STS_002/CT/dicom/image", {"degrade": "noise:40", "limit": 6}),
        ("vqa-rad", "vqa-rad", {"suite": "research", "split": "test", "limit": 12}),
        ("iu-xray", "iu-xray", {}),
        ("voc", "bccd", {"limit": 6}),
    ],
)
def test_the_baseline_works_through_every_stage_in_the_sandbox(
    data, bubblewrap, tmp_path, open_page, kind, source, options
):
    overread.import_benchmark(kind, data / source, out=tmp_path / "bench", **options)
    results = overread.run(tmp_path / "bench", out=tmp_path / "run", agent="baseline", options={"tier": "standard"})
    assert values_of(results, "s1", "s2", "s3", "s4", "s5") == [1] * 5 and not codes_of(results)
    assert 0 < results.metrics["task"].value < 1
    assert [results.controls.oracle[key] for key in ("task", "overall")] == [1, 1]
    # Enhancement's published figure holds LPIPS, which needs a scorer.
    assert results.controls.oracle.get("task_published") == (None if kind == "enhancement" else 1)
    assert open_page(tmp_path / "run/report.html").locator(".case img").count() >= results.metrics["task"].n
