"""The MCP server, through the official client."""

import os
import sys

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support.api import AUTHORIZED, TOKEN, port_of
from support.model import bash, call, submit
from support.repos import part, unit_test
from support.waiting import processes_with, until


async def result(client, tool, heard=None, **arguments):
    async def note(progress, total, message):
        (heard if heard is not None else []).append(message)

    reply = await client.call_tool(tool, arguments, progress_callback=note)
    return reply.content[0].text if reply.is_error else reply.structured_content


def test_a_mission_over_stdio_returns_its_id_asks_and_reports_progress(model, repo):
    feature = model.feature("a", bash("sleep 0.5"), call("ask_user", question="Go on?"), bash(part("a")), submit())
    command = {"command": sys.executable, "args": ["-m", "fleet_rlm", "serve-mcp"], "env": dict(os.environ)}

    async def use():
        async with Client(StdioServerParameters(**command, cwd=repo.path)) as client:
            id_, heard = (await result(client, "start_mission", features=[feature]))["id"], []
            assert (await result(client, "get_mission", heard, id=id_, wait_seconds=60))["questions"][0][
                "text"
            ] == "Go on?"
            await result(client, "answer", id=id_, text="Yes.")
            assert (await result(client, "get_mission", heard, id=id_, wait_seconds=60))["status"] == "completed"
            assert "0 of 1 landed" in heard[0] and "a.py" in (await result(client, "get_diff", id=id_))["patch"]
            assert [mission["id"] for mission in (await result(client, "list_missions"))["missions"]] == [id_]
            assert (await result(client, "steer", id=id_, text="Be brief."))["decisions"][-1]["text"] == "Be brief."
            await result(client, "amend", id=id_, features=[model.feature("b", bash(part("b")), submit())])
            assert (await result(client, "get_mission", id=id_, wait_seconds=60))["features"][1]["commit"]
            main = repo.commit({"theirs": ""})
            assert (await result(client, "get_base_status", id=id_))["behind"] == 1
            await result(client, "sync", id=id_)
            assert (await result(client, "get_mission", id=id_, wait_seconds=60))["base"] == main
            assert "no mission 'none'" in await result(client, "get_mission", id="none")
            assert "takes no max_cost" in await result(client, "start_mission", features=[feature], max_cost=1)
            assert "not under" in await result(client, "start_mission", features=[feature], repo_url="..")

    anyio.run(use)


def test_verdicts_and_answers_over_http_need_the_token(cli, model, repo):
    repo.sh(unit_test("bad", "False"))
    model.play(call("python", code="SUBMIT(answer='Yes.', citations=[])"))
    child = cli.start(
        "serve-mcp", "--transport", "streamable-http", "--port", 0, "--root", repo.path, FLEET_RLM_TOKEN=TOKEN
    )
    url = f"http://127.0.0.1:{port_of(child)}/mcp"
    assert httpx2.post(url, json={}, trust_env=False).status_code == 401

    async def use():
        http, heard = httpx2.AsyncClient(headers=AUTHORIZED, timeout=120, trust_env=False), []
        async with http, Client(streamable_http_client(url, http_client=http)) as client:
            job = await result(client, "verify", wait_seconds=0)
            verdict = await result(client, "get_job", heard, job_id=job["job_id"], wait_seconds=120)
            assert (job["status"], verdict["verdict"]) == ("running", "rejected") and "unittest" in heard[0]
            assert (await result(client, "ask", question="True?", paths=["."]))["answer"] == "Yes."

    anyio.run(use)
    child.terminate()
    out, said = child.communicate(timeout=60)
    assert (child.returncode, out) == (0, "") and "Traceback" not in said


def test_from_an_issue_to_a_pull_request(github, model, tmp_path):
    model.play(bash(part("a")), submit())
    arguments = ["-m", "fleet_rlm", "serve-mcp", "--allow-fetch", github.forge.removeprefix("http://")]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=tmp_path)

    async def use():
        async with Client(server) as client:
            url = github.issue_url(github.issue())
            assert "--allow-fetch" in await result(
                client, "start_from_issue", issue_url=url.replace("127.0.0.1", "localhost")
            )
            assert (await result(client, "start_from_issue", issue_url=url, id="m"))["issue"] == url
            await result(client, "get_mission", id="m", wait_seconds=120)
            assert (await result(client, "open_pull_request", id="m"))["commit"] == github.tip("fleet/m")

    anyio.run(use)


def test_a_job_is_cancelled_by_its_id_or_with_the_call_that_started_it(model, repo):
    marker = f"sleep 600.{os.getpid()}"
    repo.sh(unit_test("slow", f"__import__('os').system('{marker}')"))
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "fleet_rlm", "serve-mcp"], env=dict(os.environ), cwd=repo.path
    )

    async def until_the_test(*, runs):
        await anyio.to_thread.run_sync(until, lambda: bool(processes_with(marker.replace(" ", "\0"))) == runs)

    async def use():
        async with Client(server) as client:
            id_ = (await result(client, "verify", wait_seconds=0))["job_id"]
            await until_the_test(runs=True)
            assert await result(client, "cancel_job", job_id=id_) == {"job_id": id_, "status": "cancelled"}
            assert (await result(client, "get_job", job_id=id_))["status"] == "cancelled"
            await until_the_test(runs=False)

            async with anyio.create_task_group() as calls:
                calls.start_soon(lambda: result(client, "verify", wait_seconds=600))
                await until_the_test(runs=True)
                calls.cancel_scope.cancel()
            await until_the_test(runs=False)

            model.play(call("python", code="SUBMIT(answer='Yes.', citations=[])"))
            id_ = (await result(client, "ask", question="True?", paths=["."], wait_seconds=120))["job_id"]
            assert (await result(client, "cancel_job", job_id=id_))["answer"] == "Yes."
            assert "no job" in await result(client, "cancel_job", job_id="none")

    anyio.run(use)
