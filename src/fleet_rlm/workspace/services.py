"""Runs the manifest's services in one sandbox. They end with it, so only a restart needs their `stop` commands."""

import shlex
from collections.abc import Mapping
from threading import Event

from fleet_rlm.domain.gate import Service
from fleet_rlm.domain.sandbox import Process, Sandbox
from fleet_rlm.domain.text import clip, printable

_START = """
S={folder}
bash "$S/start" > "$S/log" 2>&1
echo $? > "$S/code.new" && mv "$S/code.new" "$S/code"
exec sleep 2147483647  # What a start command leaves in the background belongs to this job.
"""
_WAIT = """
while :; do
  [ ! -e "$S/code" ] || [ "$(< "$S/code")" = 0 ] || { echo "It exited $(< "$S/code")."; exit 1; }
  timeout 10 bash -c "$CHECK" > "$S/check" 2>&1 && exit
  [ $? != 127 ] || { cat "$S/check"; exit 1; }
  sleep 0.1
done
"""


class ServiceSupervisor:
    def __init__(self, sandbox: Sandbox, services: Mapping[str, Service], stop: Event) -> None:
        """`services` are in the order of their dependencies."""
        self._sandbox, self._services, self.stop = sandbox, services, stop
        self._running: dict[str, Process] = {}
        self.problems: dict[str, str] = {}
        self.timed_out = False

    def start(self) -> None:
        """Starts all services. One that stays unhealthy goes into `problems`, and holds back only its dependants."""
        self.problems = {}
        for name, service in self._services.items():
            missing = next((needed for needed in service.depends_on if needed in self.problems), None)
            if problem := f"It needs {missing}." if missing else self._start(name, service):
                self.problems[name] = problem

    def restart(self) -> None:
        while self._running:
            name, process = self._running.popitem()
            if command := self._services[name].stop:
                self._sandbox.run(command, timeout=30, stop=self.stop)
            process.kill()
        self.start()

    def __str__(self) -> str:
        lines = []
        for name, service in self._services.items():
            title = f"{name} (port {service.port})" if service.port else name
            if name in self.problems:
                lines.append(f"{title}: did not start. {self.problems[name]}")
            else:
                lines.append(f"{title}: running, log in {self._folder(name)}/log")
        return "\n".join(lines)

    def _folder(self, name: str) -> str:
        return f"{self._sandbox.scratch}/services/{list(self._services).index(name) + 1}"

    def _start(self, name: str, service: Service) -> str:
        """Starts a service, and returns its problem, or nothing once it is healthy."""
        sandbox, env = self._sandbox, {"S": self._folder(name)}
        sandbox.run('rm -rf "$S"', timeout=60, env=env)
        sandbox.write(f"{env['S']}/start", service.start.encode())
        self._running[name] = sandbox.start(_START.format(folder=shlex.quote(env["S"])))
        settled = 'sleep 0.5; [ ! -e "$S/code" ] || [ "$(< "$S/code")" = 0 ]'
        check = service.healthcheck or (f"exec 3<> /dev/tcp/localhost/{service.port}" if service.port else settled)
        result = sandbox.run(_WAIT, timeout=service.timeout, env=env | {"CHECK": check}, stop=self.stop)
        if result.ok:
            return ""
        self.timed_out |= bool(result.killed_for)
        why = f"It was not healthy within {service.timeout:g} s." if result.killed_for else result.output
        log = sandbox.run('tail -qc 1500 "$S/log" "$S/check" 2> /dev/null', timeout=60, env=env).output
        return clip(printable(f"{why.strip()}\n{log}").strip(), 2000)
