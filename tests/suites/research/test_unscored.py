import json
import os
import subprocess
import sys

import pytest

import overread
from overread import Pace
from overread.errors import Unavailable
from tests.support.research import BATCH, PILOT, scripted, vqa_cohort
from tests.support.server import Fails

pytestmark = pytest.mark.usefixtures("bubblewrap")
FILL = "\nfor n in range(64): open(f'/tmp/{n}', 'wb').write(bytes(1 << 20))"
FILL_AND_TIDY = "\nimport tempfile\nwith tempfile.TemporaryFile() as file: file.write(bytes(64 << 20))"
ON_A_SMALL_DISK = """
import json, sys, overread
from tests.support.research import scripted
bench, runs = sys.argv[1], json.loads(sys.argv[2])
for out, (code, options) in runs.items():
    overread.run(bench, out=f"{bench}-{out}", agent=scripted(code), options=options)
"""


def test_an_episode_that_was_not_played_counts_as_zero_in_every_metric(tmp_path):
    def agent(environment):
        raise Unavailable("server_error")

    metrics = overread.run(vqa_cohort(tmp_path), out=tmp_path / "run", agent=agent).metrics
    others = {key: each.status for key, each in metrics.items() if each.unscored_as_zero != 0}
    assert others == {"accuracy_judge_published": "not judged"}


def test_stages_that_the_judge_failed_on_count_as_zero(tmp_path, server):
    server.script = lambda request: Fails(500)
    arguments = {"agent": scripted(PILOT, BATCH), "judge": server.model(), "pace": Pace(retries=0)}
    metrics = overread.run(vqa_cohort(tmp_path), out=tmp_path / "run", **arguments).metrics
    assert [metrics[key].unscored_as_zero for key in ("overall", "agentic", "s1", "s2", "s3")] == [0] * 5
    assert metrics["task"].value == pytest.approx(4 / 6)


def test_a_full_disk_is_the_harnesss_fault_unless_the_agent_passed_its_own_limit(tmp_path):
    """The workspaces lie on a file system of 24 MB, which only this test's process can see."""
    (disk := tmp_path / "disk").mkdir()
    mounted = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$TMPDIR" && exec "$@"', "sh"]
    environment = os.environ | {"TMPDIR": str(disk)}
    if subprocess.run([*mounted, "true"], env=environment, check=False).returncode:
        pytest.skip("a private file system cannot be mounted here")
    runs = {
        "full": (BATCH + FILL, {}),
        "tidied": (BATCH + FILL_AND_TIDY, {}),
        "workspace": (BATCH + FILL, {"workspace_mb": 4}),
        "file": (BATCH + FILL_AND_TIDY, {"file_mb": 4}),
    }
    bench = vqa_cohort(tmp_path)
    subprocess.run(
        [*mounted, sys.executable, "-c", ON_A_SMALL_DISK, bench, json.dumps(runs)], env=environment, check=True
    )
    unscored = {name: json.loads((tmp_path / f"bench-{name}/results.json").read_text())["unscored"] for name in runs}
    assert unscored == {"full": {"disk_full": 6}, "tidied": {"disk_full": 6}, "workspace": {}, "file": {}}


def test_an_agent_that_only_says_the_disk_is_full_is_scored(tmp_path):
    agent = scripted(BATCH, "raise OSError(28, 'No space left on device')")
    assert overread.run(vqa_cohort(tmp_path), out=tmp_path / "run", agent=agent).complete
