"""ACP agents for tests: a small one of our own, and the makers' packages from npm."""

import fcntl
import os
import platform
import subprocess
import sys
from pathlib import Path

import platformdirs
import tomlkit

from fleet_rlm.runtime.settings import config_file
from support.model import call

SMALL = Path(__file__).with_name("small_agent.py")
_CPU = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64-baseline"
PACKAGES = {
    "opencode": f"opencode-{sys.platform}-{_CPU}@1.19.5",  # What `opencode-ai` installs, without its install script.
    "claude": "@agentclientprotocol/claude-agent-acp@0.117.1",
    "codex": "@agentclientprotocol/codex-acp@2.14.1",
    "gemini": "@google/gemini-cli@0.72.0",
}


def configure(name="small", *flags, **fields):
    """Add an agent to the user's config file. Its program is the small one, unless `fields` say otherwise."""
    own = {
        "command": [str(Path(sys.executable).resolve()), "-I", "-S", str(SMALL), *flags],
        "model_env": {"BASE": "${base_url}", "KEY": "${api_key}", "MODEL": "${model}"},
        "sessions": [".small/session.json"],
    }
    config_file().parent.mkdir(parents=True, exist_ok=True)
    with config_file().open("a") as file:
        file.write(tomlkit.dumps({"agents": {name: own | fields}}))


def hand_in(tool="fleet_submit", **fields):
    return call(tool, handoff={"salientSummary": "Added it, with a test."} | fields)


def install(name, monkeypatch):
    """Put a maker's package on the PATH. Nothing of it runs here: these programs call home unless they are confined."""
    folder = platformdirs.user_cache_path("fleet-rlm-ci") / "agents" / PACKAGES[name].replace("/", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            command = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, PACKAGES[name]]
            subprocess.run(command, check=True, timeout=900)
            (folder / "installed").touch()
    programs = folder / "node_modules" / (f"{PACKAGES[name].partition('@')[0]}/bin" if name == "opencode" else ".bin")
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    return programs
