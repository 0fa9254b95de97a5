"""The routes that run one job and wait for its result: `verify` and `ask`."""

import asyncio
from typing import Any

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.answer import Answer
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.serving import requests
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.jobs import Job

routes = router("workshop")


@routes.post("/verify", response_model=Verdict)
async def verify(body: requests.Verify, server: ServerDep, request: Request) -> Any:
    """It answers when the verdict is there, and stops if the client leaves."""
    return await _result(await run_in_threadpool(server.verify, body), server, request)


@routes.post("/ask", response_model=Answer)
async def ask(body: requests.Ask, server: ServerDep, request: Request) -> Any:
    """It answers when the model has, and stops if the client leaves."""
    return await _result(await run_in_threadpool(server.ask, body), server, request)


async def _result(job: Job, server: ServerContext, request: Request) -> Any:
    """Wait for a job, and stop it if the client leaves or the server closes."""
    while not job.future.done():
        if server.closing.is_set() or await request.is_disconnected():
            job.stop.set()
        await asyncio.sleep(0.05)
    return job.future.result()
