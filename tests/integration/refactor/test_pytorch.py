"""Both phases on a small PyTorch project. It needs the `torch` extra. The replies are model-written."""

import importlib.util
import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.model import bash, submit
from support.repos import Repo

from fleet_rlm import refactor

pytestmark = [pytest.mark.pytorch, pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")]
FILES = {
    ".gitignore": ".venv\n",
    "net.py": "import torch\n\nclass Net(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.a, self.b = torch.nn.Linear(2, 16), torch.nn.Linear(16, 2)\n\n    def forward(self, x):\n        return self.b(torch.relu(self.a(x)))\n",
    "data.py": "import torch\n\ndef batch(seed, size):\n    x = torch.randn(size, 2, generator=torch.Generator().manual_seed(seed))\n    return x, (x[:, 0] * x[:, 1] > 0).long()\n",
    "evaluate.py": "import json, os, torch\nfrom data import batch\nfrom net import Net\ntorch.manual_seed(0)\nnet = Net().eval()\nif os.path.exists('net.pt'):\n    net.load_state_dict(torch.load('net.pt'))\nx, y = batch(0, 2000)\nprint(json.dumps({'accuracy': 100 * (net(x).argmax(1) == y).float().mean().item()}))\n",
    "fit.py": "import sys, torch\nfrom data import batch\nfrom net import Net\ntorch.manual_seed(0)\nnet = Net()\nsgd = torch.optim.SGD(net.parameters(), lr=0.2)\nfor step in range(int(sys.argv[1])):\n    x, y = batch(step + 1, 64)\n    sgd.zero_grad()\n    torch.nn.functional.cross_entropy(net(x), y).backward()\n    sgd.step()\ntorch.save(net.state_dict(), 'net.pt')\n",
    "ablation.py": "import net\n",
}


def test_the_probe_still_sees_operations_through_the_private_dispatch_mode_of_torch(tmp_path):
    env = {"PYTHONPATH": str(Path(refactor.__file__).with_name("probe")), "FLEET_REFACTOR_PROBE": "forwards"}
    program = "import torch; torch.nn.Linear(2, 3).eval()(torch.ones(1, 2))"
    subprocess.run([sys.executable, "-c", program], env=env | {"FLEET_REFACTOR_REPORT": str(tmp_path)}, check=True)
    call = json.loads((tmp_path / "forwards").read_text())
    assert call["graph"][-1].startswith("aten.") and call["graph"][-1].endswith("[(1, 3)]")
    assert call["parameters"] == ["weight (3, 2)", "bias (3,)"]


def test_both_phases_keep_what_is_harmless_and_revert_what_is_not(cli, model, tmp_path):
    repo = Repo(tmp_path / "source", FILES).with_venv()
    site = next((repo.path / ".venv/lib").glob("python*/site-packages"))
    shutil.rmtree(site)
    if subprocess.run(["cp", "-Rl", ours := sysconfig.get_path("purelib"), site]).returncode:
        shutil.copytree(ours, site, dirs_exist_ok=True)
    commands = "--benchmark", "python evaluate.py", "--train", "python fit.py {steps}"
    assert cli("refactor", "init", "p", "--repo", repo.path, "--entry", "evaluate.py", *commands).returncode == 0

    def round_(edit, *options):
        model.play(bash(edit), submit())
        state = cli.json("refactor", "run", "--yes", *options)
        return state["status"], [tier["result"] for tier in state["run"]["steps"]["verify"]["tiers"]]

    assert round_("true") == ("passed", ["PASS", "PASS", "PASS", "skipped", "PASS"])
    assert round_("sed -i 's/> 0/> 0.5/' data.py") == ("failed", ["PASS", "PASS", "PASS", "FAIL"])
    consent = "--target", "net.py", "--allow", "net.py"
    assert round_("sed -i s/relu/tanh/ net.py", *consent) == ("failed", ["PASS", "PASS", "FAIL"])
    assert round_("sed -i 's/torch.relu(self.a(x))/self.a(x).relu()/' net.py", *consent)[0] == "passed"
    assert round_("echo '# Evaluates.' >> evaluate.py")[0] == "passed"
    assert round_("sed -i s/lr=0.2/lr=0.02/ fit.py") == ("failed", ["PASS", "PASS", "FAIL"])
    assert round_("sed -i s/sgd/optimizer/ fit.py", "--target", "fit.py") == ("passed", ["PASS"] * 5)
    assert cli.json("refactor", "run", "--yes")["status"] == "done"
