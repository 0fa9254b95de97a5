"""The one workflow. It runs one heartbeating activity, for as many deliveries as that takes."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from fleet_rlm.domain.jobs import Job

ACTIVITY = "fleet-rlm.job"
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=30))


@workflow.defn(name="fleet-rlm.job", sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, job: Job, heartbeat_seconds: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            job,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
            retry_policy=_RETRIES,
        )
