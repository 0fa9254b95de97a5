"""Makes the image that a sandbox starts from: the configured one, with the toolchains that a repository needs."""

import hashlib
import os
import re
import threading
from functools import partial
from pathlib import PurePosixPath

from daytona import DaytonaV2Client
from daytona.v2 import ImageBuilder, errors

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Source, WaitContext
from fleet_rlm.domain.text import decode, one_line
from fleet_rlm.integrations.git import Git
from fleet_rlm.integrations.sandbox.daytona import service

SETTING = "FLEET_RLM_DAYTONA_IMAGE"
READY_WITHIN = 1800
_DEFAULT_NODE = "lts"
# Only Docker's own Python images are extended. They are Debian with a C compiler, and have none of these toolchains.
_EXTENSIBLE = re.compile(r"python:3\.\d+(\.\d+)?")
_TOOLCHAINS = {
    "package.json": ("Node", "COPY --from=node:{node}-slim /usr/local /usr/local"),
    "go.mod": ("Go", "COPY --from=golang:1 /usr/local/go /usr/local/go\nENV PATH=/usr/local/go/bin:$PATH"),
    "Cargo.toml": (
        "Rust",
        "COPY --from=rust:1 /usr/local/rustup /usr/local/rustup\n"
        "COPY --from=rust:1 /usr/local/cargo /usr/local/cargo\n"
        "ENV RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH",
    ),
}
"""For the file that marks a project: its toolchain's name, and the lines of a Dockerfile that add it."""


class BaseImages:
    def __init__(self, client: DaytonaV2Client, image: str) -> None:
        self._client, self._image = client, image
        self._ids: dict[str, str] = {}
        """Image ids by Dockerfile. The configured image itself is under the empty string."""
        self._lock = threading.Lock()

    def for_source(self, source: Source, wait_context: WaitContext) -> str:
        """Returns the id of an image that is ready, and pulls or builds it first if need be."""
        toolchains = _toolchains(source) if _EXTENSIBLE.fullmatch(self._image) else {}
        dockerfile = "\n".join([f"FROM {self._image}", *toolchains.values(), ""]) if toolchains else ""
        with self._lock:
            if dockerfile not in self._ids:
                built = self._build(dockerfile, ", ".join(toolchains), wait_context) if dockerfile else None
                self._ids[dockerfile] = built or self._pull(wait_context)
            return self._ids[dockerfile]

    def _pull(self, wait_context: WaitContext) -> str:
        name = f"fleet-rlm-{digest(self._image)}"
        pull = partial(self._client.images.pull, self._image, name=name, timeout=READY_WITHIN)
        try:
            return service.with_retries(pull, wait_context, expected=(errors.ImageBuildFailedError,), patience=20).id
        except errors.ImageBuildFailedError as error:
            raise FleetError(
                f"Daytona cannot pull {self._image}: {service.message_of(error)} Check {SETTING}."
            ) from None

    def _build(self, dockerfile: str, names: str, wait_context: WaitContext) -> str | None:
        """Builds an image. If that fails, says why and returns None, since the tests may not need the toolchains."""
        # With no name, Daytona reuses the image for the same Dockerfile, and removes it once it lies unused.
        build = partial(self._client.images.build, ImageBuilder.from_dockerfile(dockerfile))
        try:
            id_ = service.with_retries(build, wait_context, patience=20).id
            ready = partial(self._client.images.get, id_, wait="ready", timeout=READY_WITHIN)
            image = service.with_retries(ready, wait_context, patience=20)
        except service.RefusedError as error:
            reason = str(error)
        else:
            if image.status == "ready":
                return id_
            reason = one_line(image.error or f"the build is {image.status}", 300).rstrip(".") + "."
        wait_context.tell(
            f"Daytona could not add {names} to {self._image}: {reason} Going on without. "
            f"If the project needs that, set {SETTING} to an image that has it."
        )
        return None


def _toolchains(source: Source) -> dict[str, str]:
    """Returns the Dockerfile lines for each toolchain that a project anywhere in the commit needs."""
    git = Git(source.git_dir)
    files = {PurePosixPath(path).name for path in git.files(source.commit)}
    node = _node_version(git, source.commit) if "package.json" in files else _DEFAULT_NODE
    return {name: lines.format(node=node) for marker, (name, lines) in _TOOLCHAINS.items() if marker in files}


def _node_version(git: Git, commit: str) -> str:
    """Returns the version that the repository pins. Only a plain number is taken, since it goes into a Dockerfile."""
    for file in (".node-version", ".nvmrc"):
        text = decode(os.fsencode(git.maybe("cat-file", "blob", f"{commit}:{file}") or "")).text.strip()
        if pinned := re.fullmatch(r"v?([0-9]{1,3}(?:\.[0-9]{1,3}){0,2})", text):
            return pinned[1]
    return _DEFAULT_NODE


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
