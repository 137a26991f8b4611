"""The model proxy on a Unix socket, with the real SDKs as its clients."""

import socket
import tempfile
from contextlib import asynccontextmanager
from types import SimpleNamespace

import anthropic
import httpx2
import openai

from overread.agents.models import open_model
from overread.agents.proxy import serve_model
from overread.core.environment import Budget, Referee
from overread.core.episode import Usage
from overread.core.model import Pace
from overread.core.scene import Observation, Scene


class EmptyScene(Scene):
    def brief(self):
        return Observation("Do it.")


class Ledger:
    def __init__(self):
        self.total = Usage()

    def keep_usage(self, usage):
        self.total += usage


@asynccontextmanager
async def proxied(settings, budget=None, *, referee=None, retries=0, **options):
    ledger = Ledger()
    referee = referee or Referee(EmptyScene(), budget or Budget(), ledger)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/proxy")
        listener.listen()
        async with (
            open_model(settings, Pace(retries=retries)) as model,
            serve_model(model, settings, referee, listener, **options) as proxy,
            httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(uds=path, verify=False), trust_env=False) as http,
        ):
            given = proxy.variables("http://127.0.0.1")
            key, url = given["OPENAI_API_KEY"], given["OPENAI_BASE_URL"]

            async def post(path, body=None, **more):
                return await http.post(url + path, json=body, **{"headers": {"x-api-key": key}, **more})

            yield SimpleNamespace(
                openai=openai.AsyncOpenAI(api_key=key, base_url=url, http_client=http),
                anthropic=anthropic.AsyncAnthropic(api_key=key, base_url=given["ANTHROPIC_BASE_URL"], http_client=http),
                post=post,
                proxy=proxy,
                referee=referee,
                ledger=ledger,
                episode=lambda: referee.so_far("a", 0),
            )
