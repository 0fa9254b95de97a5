"""200 event streams on a mission of 16 workers: what arrives, how late, and how fast the mission can still be read."""

import asyncio
import json
import statistics
import subprocess
import time
from datetime import datetime

from orchestrator import PROGRAM, scripted_model

# isort: split
from support.api import TOKEN, Api, port_of
from support.model import bash, held, submit
from support.repos import LIGHT, Repo, part

STREAMS, WORKERS, STEPS = 200, 16, 30


async def connect(port, path):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**24)
    head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close"
    writer.write(f"GET /api/v1{path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    assert b" 200 " in await reader.readline()
    return reader, writer


async def listen(reader):
    """Parsing waits until the end, so that the clients take little of the server's two cores."""
    parts = []
    while data := await reader.read(2**20):
        parts.append((time.time(), data))
    return parts


def arrivals(parts):
    rest = b""
    for arrived, data in parts:
        *lines, rest = (rest + data).split(b"\n")
        yield from ((arrived, json.loads(line[5:])) for line in lines if line.startswith(b"data:"))


async def measure(port, gate):
    connections = [await connect(port, "/missions/m/events") for _ in range(STREAMS)]
    streams = asyncio.gather(*(listen(reader) for reader, _ in connections))
    await asyncio.sleep(1)
    began, reads = time.time(), []
    gate.hold.set()
    while not streams.done():
        started = time.perf_counter()
        reader, writer = await connect(port, "/missions/m")
        await reader.read()
        reads.append(time.perf_counter() - started)
        writer.close()
        await asyncio.sleep(0.1)
    return began, streams.result(), reads


def main():
    with scripted_model(FLEET_RLM_TOKEN=TOKEN) as (model, folder):
        gate, model.refuse = held(), lambda _: time.sleep(1)
        steps = [bash(f"seq {n} {n + 400}") for n in range(STEPS)]
        features = [model.feature(f"f{n}", gate, *steps, bash(part(f"f{n}")), submit()) for n in range(WORKERS)]
        Repo(folder / "repo", LIGHT)
        argv = [PROGRAM, "serve-api", "--port", "0", "--root", folder]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
            try:
                api = Api(port_of(server))
                body = {"id": "m", "repo_url": "repo", "features": features, "limits": {"workers": WORKERS}}
                api.post("/missions", json=body).raise_for_status()
                while len(model.seen) < WORKERS:
                    time.sleep(0.1)
                began, streams, reads = asyncio.run(measure(api.port, gate))
                wanted = [event["id"] for event in api.events()]
                assert api.json("/missions/m")["status"] == "completed"
            finally:
                server.terminate()
    delays, faulty = [], 0
    for events in (list(arrivals(parts)) for parts in streams):
        if [event["id"] for _, event in events] != wanted:
            faulty += 1
        times = ((arrived, datetime.fromisoformat(event["time"]).timestamp()) for arrived, event in events)
        delays += [arrived - happened for arrived, happened in times if happened > began]
    print(f"{len(wanted):,} events; streams with one lost or repeated: {faulty} of {STREAMS}")
    for name, seconds in (("delivery", delays), ("GET /missions/m", reads)):
        median, late = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
        print(f"{name}: median {median * 1000:.0f} ms, 95th percentile {late * 1000:.0f} ms, of {len(seconds):,}")


if __name__ == "__main__":
    main()
