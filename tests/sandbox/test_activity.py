import os
from pathlib import Path

import pytest

from overread.sandbox import Workspace

IMAGE = "/data/public/c1/image.txt"


@pytest.fixture
def events(start, workspace):
    sandbox = start()

    def of(script, language="bash"):
        outcome = sandbox.run([language], script=script.encode())
        assert outcome.exit_code == 0, outcome.stderr
        activity = workspace.activity()
        assert activity.reads_observed
        return [f"{kind} {path.removeprefix('/workspace/')}" for kind, path in activity.events]

    return of


def test_a_pilot_its_reading_and_the_batch_come_in_order(events):
    script = f"x=$(<{IMAGE}); echo a > pilot/a; echo b >> pilot/a; x=$(<pilot/a); echo c > outputs/c"
    assert events(script) == [f"read {IMAGE}", "wrote pilot/a", "read pilot/a", "wrote outputs/c"]
    assert events("true") == []


def test_looking_at_a_file_is_not_reading_it(events):
    events("echo a > pilot/a")
    assert events("stat pilot/a; ls -lR . /data/public; : < pilot/a; : >> pilot/a; : <> pilot/a") == []


def test_mapping_a_file_is_reading_it(events, workspace):
    if os.statvfs(workspace.work).f_flag & os.ST_NOATIME:
        pytest.skip("this disk keeps no access times")
    events("echo a > pilot/a; sleep 0.02")
    workspace.collect("pilot/a", 9)
    script = "import mmap\nwith open('pilot/a') as f, mmap.mmap(f.fileno(), 0, prot=1) as m: m[0]\nopen('b', 'w')"
    assert events(script, "python") == ["read pilot/a", "wrote b"]


def test_a_rename_into_place_is_a_write(events):
    events("mkdir draft; echo a > draft/a; echo b > b")
    assert events("mv b outputs/b; mv draft outputs/c1") == ["wrote outputs/b", "wrote outputs/c1/a"]
    assert events("cat outputs/c1/a") == ["read outputs/c1/a"]


def test_a_folder_made_again_is_still_watched(events):
    events("rm -r pilot; mkdir -p pilot/c1; echo a > pilot/c1/a")
    assert events("cat pilot/c1/a") == ["read pilot/c1/a"]


@pytest.mark.parametrize("batch", ["outputs", "new/batch"])
def test_the_order_holds_when_new_folders_are_watched_late(start, workspace, batch):
    steps = [f"mkdir -p {batch} new/pilot", "echo a > new/pilot/a", "cat new/pilot/a", f"echo b > {batch}/b"]
    with workspace._watch._lock:
        start().run(["bash", "-c", "; sleep 0.02; ".join(steps)])
    pilot = "/workspace/new/pilot/a"
    assert workspace.activity().events == [("wrote", pilot), ("read", pilot), ("wrote", f"/workspace/{batch}/b")]


def test_the_agents_file_tools_count_and_the_harness_does_not(workspace):
    workspace.write("new/folder/a", b"a")
    workspace.collect("new/folder/a", 9)
    workspace.files()
    workspace.read(IMAGE, 9)
    assert workspace.activity().events == [("wrote", "/workspace/new/folder/a"), ("read", IMAGE)]


def test_changes_are_those_since_the_last_call(workspace):
    for name in "abc":
        workspace.write(name, b"1")
    assert workspace.activity().changes.created == {"a": 1, "b": 1, "c": 1}
    workspace.write("a", b"22")
    (workspace.work / "b").rename(workspace.work / os.fsdecode(b"\xff"))
    changes = workspace.activity().changes
    assert (changes.created, changes.modified, changes.deleted) == ({"?": 1}, {"a": 2}, ["b"])


def test_episodes_that_share_a_source_do_not_hear_each_other(events, source):
    with Workspace({"c1/image.txt": source}, []) as other:
        assert events(f"cat {IMAGE}") == [f"read {IMAGE}"]
        source.read_bytes()
        assert other.activity().events == []


def test_a_long_copy_loop_does_not_crowd_out_what_follows(events, monkeypatch):
    monkeypatch.setattr("overread.sandbox.activity.VERBATIM_EVENTS", 10)
    found = events(f"for n in {{1..200}}; do read x < {IMAGE}; echo >> a; done; cat a")
    assert (len(found), found[-1]) == (11, "read a")


def test_after_an_overflow_writes_are_still_known_and_reads_are_not_vouched_for(workspace):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue > 100_000:
        pytest.skip("the queue is too long to fill")
    with workspace._watch._lock, (workspace.work / "a").open("w+b", buffering=0) as file:
        for _ in range(queue // 2 + 1):
            os.pwrite(file.fileno(), b"a", 0)
            os.pread(file.fileno(), 1, 0)
        (workspace.work / "late").mkdir()
        (workspace.work / "late" / "b").write_text("b")
    activity = workspace.activity()
    assert not activity.reads_observed
    assert ("wrote", "/workspace/late/b") in activity.events
    (workspace.work / "late" / "b").read_text()
    activity = workspace.activity()
    assert (activity.reads_observed, activity.events) == (True, [("read", "/workspace/late/b")])


def test_without_inotify_writes_come_from_the_snapshot(monkeypatch):
    def exhausted(**_):
        raise OSError("too many instances")

    monkeypatch.setattr("overread.sandbox.activity.INotify", exhausted)
    with Workspace({}, []) as workspace:
        (workspace.work / "a").write_text("a")
        activity = workspace.activity()
    assert (activity.reads_observed, activity.events) == (False, [("wrote", "/workspace/a")])
