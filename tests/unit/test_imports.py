"""What `lint-imports` cannot see: cycles through a package's `__init__`, and slow imports in fast commands."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp

READING = """
import sys
from fleet_rlm import Fleet
with Fleet() as fleet:
    fleet.missions(), fleet.running(), fleet.chats.page(), fleet.skills(), fleet.settings(), fleet.gc(dry_run=True)
print("dspy" in sys.modules)
"""


def test_no_module_leads_back_to_itself():
    """The graph includes imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("fleet_rlm", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_reading_missions_does_not_load_dspy():
    assert subprocess.run([sys.executable, "-c", READING], capture_output=True, text=True).stdout == "False\n"
