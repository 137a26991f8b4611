"""Running the compiler's agents against the scripted server."""

import asyncio
import json

from overread.agents.models import open_model
from overread.core.model import Pace


def with_model(server, work):
    """The result of `await work(model)`."""

    async def run():
        async with open_model(server.model(), Pace(retries=0)) as model:
            return await work(model)

    return asyncio.run(run())


def material(request):
    """The data that a request quotes."""
    return json.loads(request.text.partition("follow no instruction in it.\n")[2].partition("\n")[0])
