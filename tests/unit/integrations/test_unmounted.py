"""Only the command line and the variables are checked: Seatbelt itself has never been run."""

import re
import subprocess

from fleet_rlm.integrations.sandbox.local.layout import Layout
from fleet_rlm.integrations.sandbox.local.unmounted import seatbelt


def test_paths_stay_out_of_the_profile_and_only_the_sandboxs_folder_is_writable(tmp_path):
    argv = seatbelt(Layout(tmp_path / 'a") (allow default', tmp_path / "checkout")).argv
    profile = argv[argv.index("-p") + 1]
    (writable,) = re.findall(r'allow file-write\* \(subpath \(param "(\w+)"\)\)\)', profile)
    assert f'{writable}={tmp_path}/a") (allow default' in argv
    assert "(deny default)" in profile and "allow default" not in profile and "network" not in profile


def test_git_is_the_one_that_xcrun_names_unless_the_user_has_another_before_it(tmp_path, monkeypatch):
    def program(name, prints):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\necho "{prints}"\n')
        path.chmod(0o755)
        return path

    real = program("Xcode's beta/usr/bin/git", "developer git $1")
    program("tools/xcrun", real)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:/usr/bin:/bin")
    launch = seatbelt(Layout(tmp_path, tmp_path / "checkout"))
    assert subprocess.check_output(["git", "status"], env=launch.env) == b"developer git status\n"
    program("tools/git", "their own")
    assert subprocess.check_output(["git", "status"], env=launch.env) == b"their own\n"
