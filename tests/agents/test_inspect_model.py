import base64
import io
import json
import threading
import time

import numpy as np
import pytest
from PIL import Image

import overread
from overread import Budget, InputError, ModelSettings, Pace
from tests.support.benchmarks import cases_of, episodes_of, qa_benchmark, yes_no_benchmark
from tests.support.server import KEY, Fails, Says, Server


def run_one(tmp_path, model, **arguments):
    return overread.run(yes_no_benchmark(tmp_path, 1), out=tmp_path / "run", model=model, **arguments)


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_settings_reach_the_server_and_the_record(tmp_path, server):
    settings = {"temperature": 0.3, "max_output_tokens": 77, "reasoning_effort": "low", "system_prompt": "Be brief."}
    run_one(tmp_path, server.model(**settings), options={"image_size": 32})
    [request] = server.requests
    assert [request.body[key] for key in ("temperature", "max_tokens", "reasoning_effort")] == [0.3, 77, "low"]
    assert request.messages[0] == {"role": "system", "content": "Be brief."}
    assert decoded(request.images[0]).size == (32, 24)
    recorded = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert settings.items() <= recorded["model"].items() and recorded["options"]["image_size"] == 32


def test_several_images_arrive_in_order_with_their_exact_pixels(tmp_path, server):
    bench = qa_benchmark(tmp_path, [{"answer": "yes"}, {"answer": "yes", "image": ["1.png", "0.png"]}])
    overread.run(bench, out=tmp_path / "run", model=server.model())
    [request] = (request for request in server.requests if "Question 1" in request.text)
    for url, name in zip(request.images, ("1.png", "0.png"), strict=True):
        assert np.array_equal(decoded(url), Image.open(tmp_path / name))


@pytest.mark.parametrize(
    ("said", "failure"),
    [
        (Says(""), "empty"),
        (Says(None), "empty"),
        (Says("I'm sorry, but I can't help with medical images."), "refusal"),
        (Says("Yes", finish="content_filter"), "refusal"),
        (Says(None, extra={"refusal": "No."}), "refusal"),
        (Fails(400, code="content_policy_violation"), "refusal"),
        (Says("<think>The lung fields", finish="length"), "truncated"),
        (Says("\ud83d"), "unparseable"),
    ],
)
def test_a_models_failures_score_zero_by_kind(tmp_path, server, said, failure):
    server.script = lambda request: said
    results = run_one(tmp_path, server.model())
    assert (results.metrics["accuracy"].value, results.failures, results.complete) == (0.0, {failure: 1}, True)


def test_a_truncated_reply_keeps_its_answer_and_is_counted_apart(tmp_path, server):
    server.script = lambda request: Says("Yes, because the", finish="length", extra={"reasoning_content": "No?"})
    results = run_one(tmp_path, server.model())
    assert (results.metrics["accuracy"].value, results.truncated, results.failures) == (1.0, 1, {})
    assert episodes_of(tmp_path / "run")[0]["steps"][0]["reasoning"] == "No?"


def test_failures_are_retried_and_then_unscored_with_their_reason(tmp_path, server):
    bench = yes_no_benchmark(tmp_path, 4)
    never = threading.Event()
    scripts = {
        "0": lambda: Fails(429),
        "1": lambda: Fails(502),
        "2": lambda: never.wait(30) or "yes",
        "3": lambda: Fails(400),
    }
    server.script = lambda request: scripts[request.text[len("Question ")]]()
    results = overread.run(bench, out=tmp_path / "run", model=server.model(), pace=Pace(retries=1, timeout=3))
    reasons = {name: case["unscored"] for name, case in cases_of(tmp_path / "run").items()}
    assert reasons == {"q0": "rate_limit", "q1": "server_error", "q2": "timeout", "q3": "request_rejected"}
    assert [sum(f"Question {n}" in request.text for request in server.requests) for n in range(4)] == [2, 2, 2, 1]
    assert results.failures == {}


def test_waiting_for_a_retry_is_not_charged_to_the_agent(tmp_path, server):
    server.script = lambda request: Fails(429) if len(server.requests) == 1 else "yes"
    results = run_one(tmp_path, server.model(), budget=Budget(max_seconds=2.5))
    assert (results.metrics["accuracy"].value, len(server.requests)) == (1.0, 2)


def test_a_slow_reply_is_charged_to_the_agent(tmp_path, server):
    server.script = lambda request: time.sleep(0.5) or "yes"
    assert run_one(tmp_path, server.model(), budget=Budget(max_seconds=0.2)).failures == {"time_limit": 1}


def test_a_server_that_is_down_leaves_the_case_unscored(tmp_path, server):
    gone = Server()
    gone.shutdown()
    gone.server_close()
    assert run_one(tmp_path, gone.model(), pace=Pace(retries=0)).unscored == {"connection": 1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nobody/model", "not recognized"),
        ("gpt-4o", "Names look like"),
        ("openai-api/keyless/model", "KEYLESS_API_KEY"),
    ],
)
def test_an_unknown_provider_or_missing_key_fails_before_any_episode(tmp_path, server, name, message):
    with pytest.raises(InputError, match=message):
        run_one(tmp_path, ModelSettings(name=name, base_url=server.url))
    assert not server.requests and not list((tmp_path / "run").glob("[!.]*"))


@pytest.mark.parametrize(("status", "message"), [(404, "does not know the model"), (401, "refuses the key")])
def test_a_model_or_key_that_the_server_rejects_leaves_no_run_behind(tmp_path, server, status, message):
    server.script = lambda request: Fails(status, f"bad key {KEY}")
    with pytest.raises(InputError, match=message) as caught:
        run_one(tmp_path, server.model())
    assert KEY not in str(caught.value) and not list((tmp_path / "run").glob("[!.]*"))


def test_keys_never_reach_a_stored_file(tmp_path, server):
    secrets = (KEY, "url-password-1", "header-token-22")
    echo = " ".join(secrets)
    server.script = lambda request: Fails(500, echo) if "Question 0" in request.text else echo
    model = server.model(
        base_url=server.url.replace("//", f"//me:{secrets[1]}@"),
        arguments={"default_headers": {"X-Api-Key": secrets[2]}},
    )
    overread.run(yes_no_benchmark(tmp_path, 2), out=tmp_path / "run", model=model, pace=Pace(retries=0))
    stored = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert b"[redacted]" in stored and not any(secret.encode() in stored for secret in secrets)


def test_a_key_is_masked_before_a_long_error_is_cut(tmp_path, server):
    server.script = lambda request: Fails(500, "x" * 425 + KEY * 4)
    run_one(tmp_path, server.model(), pace=Pace(retries=0))
    assert KEY[:4] not in episodes_of(tmp_path / "run")[0]["fault"]["detail"]


@pytest.mark.parametrize(
    ("said", "reason"), [(Says("", finish="abort"), "server_error"), (Fails(404), "request_rejected")]
)
def test_one_cases_failure_at_a_working_server_is_unscored(tmp_path, server, said, reason):
    server.script = lambda request: said if len(server.requests) == 2 else "yes"
    results = overread.run(
        yes_no_benchmark(tmp_path, 3), out=tmp_path / "run", model=server.model(), pace=Pace(concurrency=1)
    )
    assert (results.unscored, results.episodes.finished) == ({reason: 1}, 2)


@pytest.mark.parametrize("name", ["openai/served-model", "vllm/served-model"])
def test_other_providers_reach_a_server_by_its_base_url(tmp_path, server, monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert run_one(tmp_path, server.model(name=name), pace=Pace(retries=0)).metrics["accuracy"].value == 1
