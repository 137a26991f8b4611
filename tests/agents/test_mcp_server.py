"""`overread serve` as a process of its own, driven by the official client."""

import asyncio
import base64
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from PIL import Image

import overread
from tests.support.benchmarks import episodes_of, number_of, yes_no_benchmark
from tests.support.studies import IN_LARGE, at, one_study


def command(bench, *flags):
    return [sys.executable, "-m", "overread", "serve", str(bench), "--out", str(bench.parent / "run"), *flags]


@contextmanager
def process(bench, *flags, **variables):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(bench, *flags), text=True, env=os.environ | variables, **pipes) as served:
        try:
            yield served
        finally:
            served.kill()


def address(served):
    return [served.stderr.readline().split()[-1] for _ in range(2)]


@asynccontextmanager
async def over_http(url, token, **settings):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **settings) as client,
    ):
        yield client


def text(result):
    return "\n".join(part.text for part in result.content if part.type == "text")


def results_of(bench):
    return json.loads((bench.parent / "run/results.json").read_text())


def test_a_study_is_read_and_scored_over_stdio(tmp_path):
    bench = one_study(tmp_path)
    program, *arguments = command(bench, "--name", "reader", "--image-size", "256")

    # A client passes on only a few variables, and this one says where the import recorded its consent.
    environment = {"XDG_DATA_HOME": os.environ["XDG_DATA_HOME"]}

    async def read():
        async with Client(StdioServerParameters(command=program, args=arguments, env=environment)) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert {"next_case", "jump", "submit"} <= tools.keys()
            assert "evidence" in tools["submit"].input_schema["properties"]
            shown = [
                await client.call_tool("next_case"),
                await client.call_tool("jump", {"point_ras_mm": "there"}),
                await client.call_tool("jump", {"point_ras_mm": IN_LARGE}),
                await client.call_tool("submit", {"answer": "tumour", "evidence": at(IN_LARGE)}),
            ]
            assert results_of(bench)["metrics"]["grounded"]["value"] == 1
            return shown

    brief, refused, jumped, submitted = shown = asyncio.run(read())
    assert "tumour" in brief.meta["overread/data"]["options"] and brief.content[0].type == "image"
    assert refused.is_error and "point_ras_mm" in text(refused)
    [episode] = episodes_of(tmp_path / "run")
    digest = episode["steps"][1]["result"]["frames"][0]["sha256"]
    sent = Image.open(io.BytesIO(base64.b64decode(jumped.content[0].data)))
    assert sent.tobytes() == Image.open(next(tmp_path.glob(f"run/frames/*/{digest}.png"))).tobytes()
    assert text(submitted) == "Submitted.\nNo case is left. You have finished."
    assert not any(secret in result.model_dump_json() for result in shown for secret in (str(tmp_path), "nii.gz"))
    assert (episode["turns"], results_of(bench)["agent"]) == (3, "reader") and (tmp_path / "run/report.html").exists()
    assert overread.replay(tmp_path / "run").difference is None


def test_over_http_a_killed_case_stays_zero_and_the_run_resumes(tmp_path):
    bench, seen, flags = yes_no_benchmark(tmp_path, 4), [], ("--http", "0", "--max-turns", "2", "--json")

    async def look(client):
        seen.append(number_of(text(await client.call_tool("next_case"))))
        return "no" if seen[-1] % 2 else "yes"

    async def first(url, token):
        async with over_http(url, token) as client:
            await client.call_tool("submit", {"answer": f"{await look(client)}\n\n{token}"})
            await look(client)

    async def second(url, token):
        async with over_http(url, token, mode="legacy") as client:
            answer = await look(client)
        async with over_http(url, token) as client:
            assert "still open" in text(await client.call_tool("next_case"))
            await client.call_tool("peek")
            assert "its calls are spent" in text(await client.call_tool("peek"))
            assert (await client.call_tool("submit", {"answer": answer})).is_error
            await client.call_tool("submit", {"answer": await look(client)})
            assert (await client.call_tool("next_case")).meta["overread/state"] == "done"

    with process(bench, *flags) as served:
        url, token = address(served)
        assert url.startswith("http://127.0.0.1:")
        good = {"Authorization": f"Bearer {token}"}
        for headers, status in [
            ({}, 401),
            ({"Authorization": f"Bearer {token}x"}, 401),
            (good | {"Host": "rebound.invalid"}, 421),
            (good | {"Origin": "http://rebound.invalid"}, 403),
        ]:
            assert httpx2.post(url, json={}, headers=headers, trust_env=False).status_code == status
        asyncio.run(first(url, token))
    chosen = "a-token-that-we-chose"
    with process(bench, *flags, OVERREAD_TOKEN=chosen) as served:
        url, shown = address(served)
        asyncio.run(second(url, chosen))
        served.send_signal(signal.SIGTERM)
        printed = json.loads(served.communicate(timeout=60)[0])
    assert (served.returncode, shown, sorted(seen)) == (0, "$OVERREAD_TOKEN", [0, 1, 2, 3])
    assert printed == results_of(bench) and printed["failures"] == {"no_answer": 1, "turn_limit": 1}
    assert (printed["metrics"]["accuracy"]["value"], printed["metrics"]["accuracy"]["n"]) == (0.5, 4)
    assert not any(token.encode() in path.read_bytes() for path in (tmp_path / "run").rglob("*.*"))
    assert overread.replay(tmp_path / "run").difference is None


@pytest.mark.parametrize("leave", [lambda served: served.stdin.close(), lambda served: served.terminate()])
def test_stopping_in_mid_case_writes_results_and_only_protocol_to_standard_output(tmp_path, leave):
    bench = yes_no_benchmark(tmp_path, 2)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with process(bench) as served:
        for message in [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": "next_case"}},
        ]:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=served.stdin, flush=True)
            assert "id" not in message or "result" in json.loads(served.stdout.readline())
        leave(served)
        assert served.wait(60) == 1
        errors = served.stderr.read()
        assert served.stdout.read() == "" and "accuracy" in errors and "Traceback" not in errors
    assert (results_of(bench)["failures"], results_of(bench)["unscored"]) == ({"no_answer": 1}, {"not_run": 1})


@pytest.mark.parametrize(
    ("flags", "token", "said"),
    [
        (["--json"], "", "--json needs --http"),
        (["--http", "70000"], "", "the port 70000 cannot be used"),
        (["--http", "0"], "short", "at least 16"),
        (["--http", "0", "--name", "oracle"], "", "name of a control"),
        (["--http", "0", "--track", "A"], "", "--track does not apply"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(tmp_path, cli, monkeypatch, flags, token, said):
    monkeypatch.setenv("OVERREAD_TOKEN", token)
    result = cli("serve", yes_no_benchmark(tmp_path, 1), "--out", tmp_path / "run", *flags)
    assert result.exit_code == 2 and said in result.stderr and not (tmp_path / "run").exists()
