"""No GPU is used: a script stands in for nvidia-smi."""

import pytest

from overread.errors import InputError
from overread.sandbox.settings import allocated_gpus

CARDS = {"GPU-aa11": 2, "GPU-bb22": 0, "GPU-cc33": 1}


@pytest.fixture
def allocate(program, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"):
        monkeypatch.delenv(name, raising=False)
    report = "".join(f"    GPU UUID     : {uuid}\n    Minor Number : {minor}\n" for uuid, minor in CARDS.items())
    program("nvidia-smi", f"echo '{report}'")
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


@pytest.mark.parametrize(
    ("variables", "uuids"),
    [
        ({}, list(CARDS)),
        ({"CUDA_VISIBLE_DEVICES": "2,0"}, ["GPU-cc33", "GPU-aa11"]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-bb,-1,0"}, ["GPU-bb22"]),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1"}, ["GPU-bb22"]),
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_GPUS": "5,6,7"}, list(CARDS)),
    ],
)
def test_only_allocated_cards_are_chosen(allocate, variables, uuids):
    allocate(variables)
    assert list(allocated_gpus().uuids) == uuids


@pytest.mark.parametrize("variables", [{"CUDA_VISIBLE_DEVICES": ""}, {"SLURM_JOB_ID": "7"}])
def test_asking_for_a_gpu_without_one_is_refused(allocate, variables):
    allocate(variables)
    with pytest.raises(InputError, match="no GPU"):
        allocated_gpus()


def test_the_commands_pass_those_cards_and_no_others(allocate, program, start, tmp_path):
    allocate({"CUDA_VISIBLE_DEVICES": "0,2"})
    program("bwrap", "exit 1")
    program("docker", "echo {}")
    words = start(sandbox="bubblewrap", gpu=True).command(["true"])
    assert {"/dev/nvidia2", "/dev/nvidia1", "/dev/nvidiactl"} <= set(words) and "/dev/nvidia0" not in words
    assert not any("/dev/nvidia" in word for word in start(sandbox="bubblewrap").command(["true"]))
    program("apptainer", "exit 1")
    words = start(sandbox="apptainer", image=str(tmp_path), gpu=True).command(["true"])
    assert "--nv" in words and "CUDA_VISIBLE_DEVICES=GPU-aa11,GPU-cc33" in " ".join(words)
    assert "--no-nv" in start(sandbox="apptainer", image=str(tmp_path)).command(["true"])
    assert '"device=GPU-aa11,GPU-cc33"' in start(sandbox="docker", image="cuda", gpu=True).command(["true"])
