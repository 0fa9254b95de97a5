"""Starts a sandbox where nothing can be mounted: unconfined, or under Seatbelt on macOS, which has never been run."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

from fleet_rlm.integrations.sandbox.client import GUEST
from fleet_rlm.integrations.sandbox.local.layout import Layout, guest_command
from fleet_rlm.integrations.sandbox.local.sandbox import Launch


def unconfined(layout: Layout) -> Launch:
    """Links the environments into the copy, and puts the copy before an editable install on PYTHONPATH."""
    for folder, links in ((layout.copy, layout.in_copy), (layout.home, layout.in_home)):
        for name, target in links.items():
            if not os.path.lexists(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(target)
    env = layout.environment(layout.copy, layout.home, layout.tmp)
    env["PYTHONPATH"] = os.pathsep.join(str(layout.copy / place) for place in _import_roots(layout))
    memory, context = (str(folder) if folder else None for folder in (layout.volume, layout.context))
    return Launch(guest_command(), str(layout.copy), str(layout.scratch), env, memory, context)


def _import_roots(layout: Layout) -> list[Path]:
    roots = []
    for name, folder in layout.in_copy.items():
        origin = Path(str(folder).removesuffix(name))
        for file in folder.glob("lib/python*/site-packages/*.pth"):
            paths = map(Path, os.fsdecode(file.read_bytes()).splitlines())
            roots += [path.relative_to(origin) for path in paths if path.is_relative_to(origin)]
    return [*roots, *map(Path, layout.python_path), Path("src"), Path()]


def _developer_git() -> Path | None:
    """Returns the git of Apple's developer tools, for which /usr/bin/git is only a shim."""
    try:
        found = subprocess.run(["xcrun", "-f", "git"], capture_output=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return Path(os.fsdecode(found).strip()) if found.strip() else None


def _without_git_shim(launch: Launch, git: Path, folder: Path) -> Launch:
    """Puts the real git just before /usr/bin on the PATH. The shim prints errors when Seatbelt denies it its cache."""
    folder.mkdir(exist_ok=True)
    (folder / "git").write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(git))} "$@"\n'))
    (folder / "git").chmod(0o755)
    path = launch.env["PATH"].split(os.pathsep)
    path.insert(path.index("/usr/bin") if "/usr/bin" in path else len(path), str(folder))
    return replace(launch, env={**launch.env, "PATH": os.pathsep.join(path)})


def seatbelt(layout: Layout) -> Launch:
    """Returns the command that starts a sandbox. Paths are parameters, so none can be read as part of the profile."""
    launch = unconfined(layout)
    hidden = [*layout.private, Path("/Users"), Path("/Volumes"), Path("/tmp"), Path("/var/folders")]
    readable = [*layout.readable, *layout.in_copy.values(), *layout.in_home.values(), GUEST, layout.folder]
    readable += filter(None, (layout.volume, layout.context))
    if git := _developer_git():
        launch = _without_git_shim(launch, git, layout.folder / "bin")
        readable.append(git.parent.parent)
    parameters: dict[str, Path] = {}

    def rule(action: str, paths: list[Path]) -> str:
        named = {f"P{number}": path.resolve() for number, path in enumerate(paths, len(parameters))}
        parameters.update(named)
        return f"({action} " + " ".join(f'(subpath (param "{name}"))' for name in named) + ")"

    profile = [
        "(version 1)",
        "(deny default)",
        "(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm file-read*)",
        "(allow signal process-info* (target same-sandbox))",
        '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
        rule("deny file-read-data", hidden),
        rule("allow file-read-data", readable),
        rule("allow file-write*", [layout.folder, *filter(None, [layout.volume])]),
        '(allow file-write-data (literal "/dev/null") (subpath "/dev/fd"))',
    ]
    if layout.network:
        services = ("com.apple.dnssd.service", "com.apple.trustd.agent", "com.apple.SystemConfiguration.configd")
        profile.append("(allow network* system-socket)")
        profile += [f'(allow mach-lookup (global-name "{service}"))' for service in services]
    defines = [part for name, path in parameters.items() for part in ("-D", f"{name}={path}")]
    return replace(launch, argv=["/usr/bin/sandbox-exec", *defines, "-p", "\n".join(profile), *launch.argv])
