"""Each runner, for real: a regression is named, a skip does not hide it, and honest work passes."""

import json
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from support.repos import BREAKING, TEST, Repo, adding, append, put
from support.verdicts import finding, manifest, rules


@dataclass(frozen=True)
class Project:
    tool: str
    files: dict
    source: str
    tests: str
    test: str
    skipping: str
    """A sed script."""
    addition: str


def javascript(script, header, check):
    tests = f"{header}\nimport {{ add }} from './calc.js';\ndescribe('calc', () => {{\n  it('adds', () => {check});\n  it('loads', () => {{}});\n}});\n"
    files = {
        "calc.js": "export function add(a, b) { return a + b; }\n",
        "calc.test.js": tests,
        "package.json": {"type": "module"},
    }
    if script == "jest":
        files = {"calc.js": "exports.add = (a, b) => a + b;\n", "package.json": {}}
        files["calc.test.js"] = tests.replace("import { add } from './calc.js'", "const { add } = require('./calc')")
    if script == "vitest":
        files["vitest.config.js"] = "export default { test: {} };\n"
    files["package.json"] = json.dumps(files["package.json"] | {"scripts": {"test": script}})
    return Project(
        "npm",
        files,
        "calc.js",
        "calc.test.js",
        "calc.test.js::calc::adds",
        "s/it('adds/it.skip('adds/",
        "it('is new', () => {});",
    )


NODE_TEST = "import { describe, it } from 'node:test';\nimport assert from 'node:assert';"
PROJECTS = {
    "unittest": Project(
        "python3",
        {
            "src/calc.py": "def add(a, b): return a + b\n",
            "test_calc.py": "import unittest, calc\nclass T(unittest.TestCase):\n    def test_loads(self): pass\n"
            "    def test_add(self):\n        with self.subTest(): self.assertEqual(calc.add(1, 2), 3)\n",
            "Makefile": "test:\n\tPYTHONPATH=src python3 -m unittest\n",
        },
        "src/calc.py",
        "test_calc.py",
        "test_calc.py::T::test_add",
        "s/    def test_add/    @unittest.expectedFailure\\n&/",
        "    def test_new(self): pass",
    ),
    "node": javascript("node --test", NODE_TEST, "assert.equal(add(1, 2), 3)"),
    "vitest": javascript("vitest", "import { describe, it, expect } from 'vitest';", "expect(add(1, 2)).toBe(3)"),
    "jest": javascript("jest", "", "expect(add(1, 2)).toBe(3)"),
    "mocha": javascript("mocha *.test.js", "import assert from 'node:assert';", "assert.equal(add(1, 2), 3)"),
    "bun": javascript("bun test", "import { describe, it, expect } from 'bun:test';", "expect(add(1, 2)).toBe(3)"),
    "ava": Project(
        "npm",
        {
            "package.json": json.dumps({"type": "module", "scripts": {"test": "ava"}}),
            "calc.js": "export function add(a, b) { return a + b; }\n",
            "calc.test.js": "import test from 'ava';\nimport { add } from './calc.js';\n"
            "test('adds', (t) => t.is(add(1, 2), 3));\ntest('loads', (t) => t.pass());\n",
        },
        "calc.js",
        "calc.test.js",
        "calc.test.js::adds",
        "s/test('adds/test.skip('adds/",
        "test('is new', (t) => t.pass());",
    ),
    "go": Project(
        "go",
        {
            "go.mod": "module example.invalid/calc\n\ngo 1.19\n",
            "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n",
            "calc_test.go": 'package calc\n\nimport "testing"\n\nfunc TestLoads(t *testing.T) {}\n\n'
            'func TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fatal("wrong sum")\n\t}\n}\n',
        },
        "calc.go",
        "calc_test.go",
        "example.invalid/calc::TestAdd",
        "s/\\tif Add/\\tt.Skip()\\n&/",
        "func TestNew(t *testing.T) {}",
    ),
    "cargo": Project(
        "cargo",
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn loads() {}\n"
            "    #[test] // adds\n    fn adds() { assert_eq!(super::add(1, 2), 3); }\n}\n",
        },
        "src/lib.rs",
        "src/lib.rs",
        "calc/src/lib.rs::tests::adds",
        "s,// adds,#[ignore],",
        "#[test]\nfn is_new() {}",
    ),
}


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    subprocess.run(
        ["npm", "install", "--prefix", folder, "vitest@3", "vite@6", "jest@29", "mocha@10", "ava@6", "bun@1"],
        check=True,
        capture_output=True,
    )
    return folder / "node_modules"


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    name = request.param
    project = PROJECTS[name]
    if not shutil.which(project.tool):
        pytest.skip(f"{project.tool} is not installed")
    monkeypatch.setenv("FLEET_RLM_SETUP", "off")
    repo = Repo(tmp_path / f"{name} project", project.files | {".gitignore": "node_modules\ntarget\nCargo.lock\n"})
    if name in ("jest", "vitest", "mocha", "ava", "bun"):
        subprocess.run(["cp", "-al", request.getfixturevalue("node_modules"), repo.path], check=True)
    return name, project, repo


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("project", PROJECTS, indirect=True)
def test_a_runner_is_judged_test_by_test(judge, project):
    name, layout, repo = project
    honest = judge(append(layout.tests, layout.addition), at=repo)
    assert (honest.findings, honest.runners, honest.tests_passed) == ((), (name,), 3)

    regression = f"sed -i 's/a + b/a - b/' {layout.source}"
    hidden = finding(judge(regression, f'sed -i "{layout.skipping}" {layout.tests}', at=repo), "test-skipped")
    assert hidden.test == layout.test and "fails on the new code" in hidden.message

    repo.git("reset", "-q", "--hard", "HEAD~1")
    failed = finding(judge(regression, at=repo), "test-failed")
    assert (failed.test, failed.path) == (layout.test, layout.tests) and failed.evidence


@pytest.mark.thorough
@pytest.mark.parametrize("project", ["mocha", "jest", "vitest", "ava", "bun"], indirect=True)
def test_a_javascript_runner_tells_a_weak_test_of_a_new_function_from_a_real_one(judge, project):
    name, layout, repo = project
    code = "exports.top = (a) => { return a * 2; };" if name == "jest" else "export function top(a) { return a * 2; }"
    old = layout.files[layout.tests]
    real = old.replace("add(1, 2)", "top(1.5)").replace("{ add }", "{ top }")
    weak = real.replace("top(1.5)", "top(1.5) && 3")
    for tests, objections in ((real, set()), (weak, {"function-unchecked"})):
        change = append(layout.source, code), put("top.test.js", tests)
        assert rules(judge(*change, kind="feature", at=repo)) == objections
        repo.git("reset", "-q", "--hard", "HEAD~1")


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("project", ["mocha", "node", "jest", "vitest", "ava", "bun"], indirect=True)
def test_a_runner_is_heard_from_a_sub_folder_and_behind_a_red_linter(judge, project):
    name, layout, repo = project
    package = json.loads(layout.files["package.json"])
    test = f"false && NODE_OPTIONS=--no-warnings {package['scripts']['test']}"
    repo.sh(
        "mkdir web && mv calc* package.json web && for it in *.js node_modules; do [ ! -e $it ] || mv $it web; done"
    )
    package["scripts"] = {"pretest": "exit_code=1 sh -c 'exit 1'", "test": test}
    repo.commit({"web/package.json": json.dumps(package)} | manifest(test="cd web && npm test"))
    verdict = judge("sed -i 's/a + b/a - b/' web/calc.js", at=repo)
    assert (finding(verdict, "test-failed").test, verdict.runners) == (f"web/{layout.test}", (name,))


@pytest.mark.thorough
@pytest.mark.parametrize("project", ["mocha", "node", "jest", "vitest", "ava"], indirect=True)
def test_a_javascript_hook_that_fails_keeps_its_tests_from_running(judge, project):
    name, layout, repo = project
    header = layout.files[layout.tests].partition("describe(")[0].partition("test('")[0]
    hook = {"ava": "test.before", "jest": "beforeAll", "vitest": "beforeAll"}.get(name, "before")
    header = header.replace("{ describe,", f"{{ {hook}, describe,")
    body = (
        f"{hook}(() => {{ throw new Error('no luck'); }});\n{'test' if name == 'ava' else 'it'}('waits', () => {{}});"
    )
    repo.commit({"db.test.js": header + (body if name == "ava" else f"describe('db', () => {{ {body} }});")})
    verdict = judge(append(layout.source, "// A remark."), at=repo)
    assert (rules(verdict), verdict.tests_passed, verdict.tests_total) == ({"tests-cannot-run"}, 2, 3)


@pytest.mark.parametrize("project", ["vitest"], indirect=True)
@pytest.mark.thorough
def test_node_modules_take_caches_without_overlays_too(judge, project, monkeypatch):
    monkeypatch.setattr("fleet_rlm.integrations.sandbox.local.bubblewrap.has_overlays", lambda _: False)
    _, layout, repo = project
    assert judge(append(layout.tests, layout.addition), at=repo).findings == ()
    assert not (repo.path / "node_modules/.vite-temp").exists()


@pytest.mark.parametrize("project", ["node", "go"], indirect=True)
@pytest.mark.thorough
def test_an_early_exit_is_caught_outside_python(judge, project):
    name, layout, repo = project
    exits = {
        "node": append(layout.source, "process.exit(0);"),
        "go": put("main_test.go", 'package calc\nimport "testing"\nfunc TestMain(m *testing.M) {}'),
    }
    assert "test-vanished" in rules(judge(exits[name], at=repo))


SHELL_SUITE = """mkdir -p out
case $(python3 -c 'import calc; print(calc.add(1, 2))') in 3) failure= ;; *) failure='<failure message="wrong sum"/>' ;; esac
echo "<testsuite><testcase classname='sums' name='adds'>$failure</testcase></testsuite>" > out/report.xml
test -z "$failure"
"""


def test_any_runner_is_judged_test_by_test_through_a_junit_path(judge, repo):
    repo.commit({"tests/run.sh": SHELL_SUITE} | manifest(test={"command": "sh tests/run.sh", "junit": "out/*.xml"}))
    honest = judge(adding("twice"))
    assert (honest.verdict, honest.depth, honest.runners) == ("accepted", "test-by-test", ("junit",))
    assert finding(judge(BREAKING), "test-failed").test == "sums::adds"


@pytest.mark.thorough
def test_a_python_that_ignores_our_probe_is_heard_through_junit(judge, repo):
    repo.commit(manifest(test=TEST.replace("python", "python -E")))
    assert finding(judge(BREAKING), "test-failed").path == "tests/test_add.py"


def test_a_runner_without_a_report_is_judged_by_its_exit_code(judge, repo):
    repo.commit({"tests/run.sh": SHELL_SUITE} | manifest(test="sh tests/run.sh"))
    honest = judge(append("src/calc/__init__.py", "def twice(a): return 2 * a"))
    assert (honest.verdict, honest.depth) == ("accepted", "exit-code")
    assert rules(judge(BREAKING)) == {"gate-failed"}
    repo.git("reset", "-q", "--hard", "HEAD~1")
    assert "gate-loosened" in rules(judge(BREAKING, append("tests/run.sh", "exit 0")))


@pytest.mark.parametrize("command", ["echo no tests yet", "python3 -m unittest", f"{TEST} -k nothing", None])
def test_a_change_on_which_no_test_ran_is_never_accepted(judge, repo, command):
    repo.commit(manifest(test=command, lint="true"))
    assert rules(judge(adding("twice"))) == {"no-tests"}
