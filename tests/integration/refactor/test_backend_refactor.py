"""The skill backend-refactor, its tools and its rules. The replies are model-written."""

import pytest
from support.model import bash, call, submit
from support.repos import LIGHT, Repo, append, put

from fleet_rlm import Feature, Fleet

TEST = "import unittest\nfrom pkg.{0} import {0}\n\n\nclass Test(unittest.TestCase):\n    def test_{0}(self):\n        assert {0}()\n"
FILES = LIGHT | {
    "pkg/__init__.py": "",
    "pkg/late.py": "def run():\n    return __import__('pkg.b')\n",
    "pkg/config/x.py": "",
}
FILES |= {f"pkg/{name}.py": f"def {name}():\n    return 1\n" for name in "abc"} | {
    f"test_{name}.py": TEST.format(name) for name in "abc"
}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", FILES)


def test_two_modules_are_merged_and_their_tests_follow(run, model, repo):
    merge = call("move_module", source="pkg/b.py", target="pkg/a.py", merged=True)
    steps = [call("find_references", module="pkg.b"), merge, bash("cat pkg/b.py >> pkg/a.py"), merge]
    steps += [call("move_module", source="pkg/c.py", target="pkg/sub/d.py"), bash("mv test_c.py test_d.py")]
    assert run(*steps, call("check_code"), submit(), skill="backend-refactor").status == "completed"
    references, refusal, _, _, _, _, checked = model.seen[-1].results
    assert "pkg/late.py:2" in references and "test_b.py:2" in references and "lacks b" in refusal
    assert "pkg.b: the module is gone" in checked and "Dangling" not in checked
    assert "__import__('pkg.a')" in repo.git("show", "fleet/m:pkg/late.py")


def test_other_workers_are_not_offered_those_tools(run, model):
    run(submit(successState="failure"), attempts=1)
    assert "edit_file" in str(model.seen[0].body) and "move_module" not in str(model.seen[0].body)


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("rm pkg/c.py test_c.py", None),
        ("for it in test_*; do mv $it ${it%.py}_moved.py; done", None),
        ("rm pkg/b.py test_b.py", "dangling-import"),
        (f"{append('pkg/a.py', 'import pkg.c')}; {append('pkg/c.py', 'import pkg.a')}", "import-cycle"),
        (put("pkg/config/x.py", "x = 1"), "off-limits"),
        ("rm pkg/c.py test_c.py test_a.py", "test-vanished"),
        ("mv pkg/c.py pkg/d.py; rm test_c.py", "test-vanished"),
        (f"{put('pkg/a.py', 'def a(): pass')}; git commit -qam Red; rm pkg/late.py", "red-baseline"),
    ],
)
def test_the_verifier_on_a_refactoring(repo, command, rule):
    repo.sh(command)
    verdict = Fleet().verify(repo.path, feature=Feature(id="f", description="Tidy.", skill_name="backend-refactor"))
    assert [finding.rule for finding in verdict.objections] == [rule] * bool(rule)
