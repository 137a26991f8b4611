import tempfile
import threading

import pytest

from overread.sandbox import SandboxSettings, Workspace, open_sandbox

# It waits for a greeting before it sends, and for the answer after it has closed its own direction.
CLIENT = b"""
import os, socket
with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as server:
    greeting = server.recv(5)
    server.sendall(bytes(3_000_000))
    server.shutdown(socket.SHUT_WR)
    print(greeting.decode(), server.makefile().read())
"""


def count_bytes(listener):
    with listener.accept()[0] as client, client.makefile("rb") as stream:
        client.sendall(b"hello")
        client.sendall(b"%d" % len(stream.read()))


def talk(sandbox, port, python="python"):
    threading.Thread(target=count_bytes, args=[port.listener], daemon=True).start()
    outcome = sandbox.run([python, "-S"], script=CLIENT, variables={"PORT": str(port.number)}, seconds=60)
    return outcome.stdout + outcome.stderr


@pytest.mark.parametrize("options", [{}, {"network": True}, {"sandbox": "apptainer"}, {"sandbox": "none"}])
def test_each_port_streams_to_its_own_server_and_survives_a_half_close(start, options):
    sandbox = start(**options)
    with sandbox.port() as first, sandbox.port() as second:
        assert first.number != second.number
        assert talk(sandbox, second) == "hello 3000000\n"


def test_a_port_works_under_a_long_tmpdir_and_after_the_agent_broke_its_python(kind, tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 40)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with Workspace({}) as workspace, open_sandbox(SandboxSettings(sandbox=kind), workspace) as sandbox:
        sandbox.run(["rm", "-r", "/overread/env/bin"])
        with sandbox.port() as port:
            assert talk(sandbox, port, str(sandbox.interpreter.executable)) == "hello 3000000\n"
        assert "relay" not in " ".join(sandbox.command(["true"]))


@pytest.mark.parametrize("name", [None, "none"])
def test_a_command_takes_input_variables_and_a_longer_time(start, name):
    sandbox = start(sandbox=name, command_seconds=0.01)
    script = 'sleep 0.1; cat; printf %s "$ODD"'
    outcome = sandbox.run(["bash", "-c", script], stdin=b"brief ", variables={"ODD": "a='$b'\n\\c "}, capped=False)
    assert (outcome.stdout, outcome.limit) == ("brief a='$b'\n\\c ", None)
    assert sandbox.run(["bash", "-c", script], capped=False).stdout == ""
    assert sandbox.run(["sleep", "60"], seconds=0.05, capped=False).limit == "time"
