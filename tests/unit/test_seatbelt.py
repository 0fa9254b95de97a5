"""Only the command line is checked: Seatbelt itself has never been run."""

import re

from fleet_rlm.integrations.local.layout import Layout
from fleet_rlm.integrations.local.unmounted import seatbelt


def test_paths_stay_out_of_the_profile_and_only_the_sandboxs_folder_is_writable(tmp_path):
    argv = seatbelt(Layout(tmp_path / 'a") (allow default', tmp_path / "checkout")).argv
    profile = argv[argv.index("-p") + 1]
    (writable,) = re.findall(r'allow file-write\* \(subpath \(param "(\w+)"\)\)\)', profile)
    assert f'{writable}={tmp_path}/a") (allow default' in argv
    assert "(deny default)" in profile and "allow default" not in profile and "network" not in profile
