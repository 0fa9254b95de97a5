"""Waits for long work within one call, and reports its progress meanwhile."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel
from mcp.server.mcpserver import Context

from fleet_rlm.domain.events import Checking, EventData, FeatureChanged, Judged, MissionChanged, Note, ToolCalled
from fleet_rlm.domain.mission import Mission
from fleet_rlm.domain.text import one_line
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.serving.jobs import Job

_POLL = 0.2


def _describe(data: EventData) -> str:
    match data:
        case Note() | Checking():
            return one_line(data.text, 300)
        case ToolCalled():
            return one_line(f"step {data.step}: {data.tool} {next(iter(data.args.values()), '')}", 200)
        case Judged():
            return f"verdict: {data.verdict.verdict}"
        case FeatureChanged() | MissionChanged():
            return one_line(f"{data.status} {data.reason or ''}", 300)
    return ""


async def for_job(job: Job, seconds: float, context: Context[Any, Any]) -> dict[str, Any]:
    deadline, reported = time.monotonic() + seconds, 0
    while not job.future.done() and time.monotonic() < deadline:
        await anyio.sleep(_POLL / 4)
        for text in map(_describe, job.events[reported:]):
            reported += 1
            if text:
                await context.report_progress(reported, message=text)
    if job.is_cancelled:
        return {"job_id": job.id, "status": "cancelled"}
    if not job.future.done():
        return {"job_id": job.id, "status": "running", "next": "Call get_job with this job_id, or cancel_job."}
    return {"job_id": job.id, "status": "done", **job.future.result().model_dump(mode="json")}


async def for_new_job(start: Callable[[], Job], seconds: float, context: Context[Any, Any]) -> dict[str, Any]:
    """Start a job and wait for it. If the client cancels the call, the job ends too, since nobody has its id."""
    job = await anyio.to_thread.run_sync(start)
    try:
        await anyio.lowlevel.checkpoint_if_cancelled()
        return await for_job(job, seconds, context)
    except anyio.get_cancelled_exc_class():
        job.cancel()
        raise


async def for_mission(server: ServerContext, id: str, seconds: float, context: Context[Any, Any]) -> Mission:
    """Wait until the mission ends or needs a person, or the time is up."""
    deadline, seen = time.monotonic() + seconds, 0
    while True:
        mission = await anyio.to_thread.run_sync(server.fleet.mission, id)
        if mission.status != "running" or mission.questions or time.monotonic() >= deadline or server.closing.is_set():
            return mission
        page = await anyio.to_thread.run_sync(partial(server.fleet.event_page, id, after=seen))
        seen = page.events[-1].id if page.events else seen
        if latest := next((event for event in reversed(page.events) if _describe(event.data)), None):
            landed = f"{sum(bool(feature.commit) for feature in mission.features)} of {len(mission.features)} landed"
            await context.report_progress(seen, message=f"{landed}. {latest.feature or id}: {_describe(latest.data)}")
        await anyio.sleep(_POLL if page.is_current else 0)
