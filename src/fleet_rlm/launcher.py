"""The process of one long benchmark of a refactoring project. `refactor.launches` starts it."""

import json
import sys
import threading
from concurrent.futures import wait
from pathlib import Path

from fleet_rlm import backends
from fleet_rlm.domain.errors import FleetError, Pause
from fleet_rlm.domain.refactoring import Launch
from fleet_rlm.domain.threads import in_background
from fleet_rlm.refactor.context import opened
from fleet_rlm.refactor.launches import STOP
from fleet_rlm.refactor.project import Project, load
from fleet_rlm.runtime.settings import load_settings


def main(root: str, launch_folder: str, settings: str) -> None:
    folder, stop = Path(launch_folder), threading.Event()
    try:
        app = backends.app_context(load_settings(**json.loads(settings)))
        with opened(app, Project(Path(root)), stop, lambda _: None) as context:
            job = in_background(lambda: context.execute(load(Launch, folder / "launch.json"), folder))
            while not wait([job], 0.5).done:
                if (folder / STOP).exists() or not folder.exists():
                    stop.set()
            job.result()
    except (FleetError, Pause, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
