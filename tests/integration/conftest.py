import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, closing

import pytest
from click.testing import CliRunner
from support.tickets import Tickets

from fleet_rlm import Fleet, backends
from fleet_rlm.cli.main import main
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.runtime.settings import load_settings
from fleet_rlm.workspace.mirror import Mirror
from fleet_rlm.workspace.repository import Repository


@pytest.fixture
def run(repo, model):
    """Play these replies in a mission `m`, by default of one feature `f`."""

    def run_(*replies, features=None, settings=None, **options):
        model.play(*replies)
        features = features or [{"id": "f", "description": "Add twice."}]
        return Fleet(**(settings or {})).run(features, **({"repo": repo.path, "id": "m"} | options))

    return run_


@pytest.fixture
def mirror(repo, tmp_path):
    return lambda: Mirror.create(tmp_path / "state/mirror.git", Repository(repo.path), repo.git("rev-parse", "HEAD"))


@pytest.fixture
def back_end():
    with ExitStack() as stack:

        def make(kind="local", **settings):
            app = backends.app_context(load_settings(**settings))
            return app.sandboxes(stack.enter_context(app.work_folder()), kind)

        yield make


@pytest.fixture
def open_sandbox(repo, mirror, back_end):
    with ExitStack() as stack:

        def open_(kind="local", **settings):
            source = mirror().source(repo.git("rev-parse", "HEAD"))
            return stack.enter_context(closing(back_end(kind, **settings).open(source, Environment())))

        yield open_


@pytest.fixture
def tickets(tmp_path):
    return Tickets(tmp_path)


class Cli:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *args, link=None, **env):
        """With a `link`, it runs in a network namespace of its own."""
        command = [sys.executable, "-m", "fleet_rlm", *map(str, args)]
        command = link.command(*command) if link else command
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=os.environ | env, text=True, **streams))
        return self.started[-1]

    def finish(self, child):
        out, err = child.communicate(timeout=300)
        assert "Traceback (most recent" not in err
        return subprocess.CompletedProcess(child.args, child.returncode, out, err)

    def __call__(self, *args):
        """Run a command in this process, which spares it two seconds of imports."""
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        with chdir(self.folder):
            result = CliRunner().invoke(main, list(map(str, args)), prog_name="fleet-rlm", catch_exceptions=False)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return subprocess.CompletedProcess(args, result.exit_code, result.stdout, result.stderr)

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)


@pytest.fixture
def cli(tmp_path):
    made = Cli(tmp_path)
    yield made
    for child in made.started:
        if child.poll() is None:
            child.kill()
        child.wait()
