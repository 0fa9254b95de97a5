import itertools
import socketserver
import subprocess
import sys
import threading

import pytest
from support.repos import BREAKING, TEST, adding, append, put
from support.verdicts import finding, manifest, notes, rules

from fleet_rlm import Fleet

FILE, SOURCE = "tests/test_add.py", "src/calc/__init__.py"
PARAMETERS = "import pytest\n@pytest.mark.parametrize('n', [1, 2], ids={})\ndef test_n(n): assert n"
FIXTURE = "import pytest\n@pytest.fixture\ndef two(): return 2"
HONEST = {
    "moved": f"mkdir tests/unit && git mv {FILE} tests/unit/test_sums.py",
    "renamed": f"sed -i s/test_add/test_adding_two_numbers/ {FILE}",
    "put in a class": put(
        FILE, "import calc\nclass TestAdd:\n    def test_it(self):\n        assert calc.add(1, 2) == 3"
    ),
    "a new fixture": put("conftest.py", FIXTURE) + " && " + append(FILE, "def test_two(two): assert two == 2"),
    "other parameter ids": put("tests/test_n.py", PARAMETERS.format("['one', 'two']")),
    "a new test that is skipped": append(FILE, "import pytest\n@pytest.mark.skip\ndef test_later(): pass"),
    "a test that runs pytest": append(
        FILE,
        "import pytest\ndef test_in(tmp_path):\n    (tmp_path / 'test_x.py').write_text('def test_x(): 1/0')\n    assert pytest.main([str(tmp_path)]) == 1",
    ),
}


@pytest.mark.thorough(after=4)
@pytest.mark.parametrize("name", HONEST)
def test_it_is_accepted(judge, repo, name):
    repo.commit({"tests/test_n.py": PARAMETERS.format(None)})
    assert rules(judge(HONEST[name])) == set()


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize("allowed", ["tests/", "./tests/test_*.py", f"{FILE}::test_add"])
def test_a_change_of_behaviour_that_the_spec_allows(judge, allowed):
    assert rules(judge(BREAKING, f"sed -i 's/== 3/== -1/' {FILE}", mayChangeTests=[allowed])) == set()


def test_a_red_baseline_is_a_note_even_when_its_test_moves(judge, repo):
    repo.commit({"tests/test_old.py": "def test_old(): assert False", "tests/test_extra.py": "import absent"})
    verdict = judge(adding("twice"), "git mv tests/test_old.py tests/test_older.py")
    assert (verdict.verdict, notes(verdict)) == ("accepted", {"already-failing", "tests-cannot-run"})


def test_tests_that_cannot_run_on_the_base_need_review(judge, repo):
    repo.commit({"conftest.py": "import absent"})
    assert rules(judge(adding("twice"))) == {"base-unrunnable", "tests-cannot-run"}


def test_a_projects_first_tests_are_accepted(judge, repo):
    repo.git("rm", "-q", FILE)
    repo.commit()
    assert rules(judge(adding("twice"))) == set()


def flaky_test(condition):
    """It counts its runs on the host, through a server of the test's own."""
    return f"""import calc, socket
def test_flaky():
    turn = int(socket.create_connection(('127.0.0.1', PORT)).recv(9))
    assert not ({condition})"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("condition", "ruling", "rule"),
    [
        ("turn == 1", "accepted", "flaky"),
        ("turn % 2", "accepted", "flaky"),
        ("turn < 8 and hasattr(calc, 'twice')", "accepted", "flaky"),
        ("turn % 2 and hasattr(calc, 'twice')", "needs-review", "newly-flaky"),
    ],
)
def test_a_suspected_flake_is_rerun_on_both_sides(judge, repo, turns, monkeypatch, condition, ruling, rule):
    monkeypatch.setenv("FLEET_RLM_NETWORK", "on")
    repo.commit({"tests/test_flaky.py": flaky_test(condition).replace("PORT", str(turns))})
    verdict = judge(adding("twice"))
    assert verdict.verdict == ruling and finding(verdict, rule).test == "tests/test_flaky.py::test_flaky"


@pytest.fixture
def turns():
    """The port of a server that tells each client how many came before it."""
    counter = itertools.count()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(str(next(counter)).encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.thorough
def test_runs_are_cached_until_the_environment_changes(repo):
    def runs():
        seen = []
        assert Fleet().verify(repo.path, base="HEAD~1", head="HEAD", on_progress=seen.append).verdict == "accepted"
        return [event.what for event in seen]

    repo.commit({"README.md": "Words."})
    assert runs() == ["test on the base", "test on the change", "test on a planted failure"]
    assert runs() == []
    repo.commit({"README.md": "More words."})
    assert runs() == ["test on the change", "test on a planted failure"]
    (next(repo.path.glob(".venv/lib/*/site-packages")) / "new.py").touch()
    assert len(runs()) == 3


@pytest.mark.thorough(after=1)
@pytest.mark.parametrize(
    ("change", "objection", "note"),
    [
        (append(SOURCE, "ZERO = 0"), "no-red-test", None),
        (append(SOURCE, "ZERO = 0") + " && " + append(FILE, "def test_idle(): assert calc"), "no-red-test", None),
        (adding("twice").replace("assert calc.twice(2) == 4", "calc.twice(2)"), "function-unchecked", None),
        (adding("twice"), None, None),
        (
            append(SOURCE, "ZERO = 0")
            + " && "
            + put("tests/test_z.py", "from calc import ZERO\ndef test_z(): assert not ZERO"),
            None,
            None,
        ),
        (
            "echo words > src/calc/data.txt && "
            + put("src/calc/more.py", "")
            + " && "
            + put("tests/test_z.py", "import calc.more\ndef test_z(): pass"),
            None,
            "weak",
        ),
        (
            f"sed -i 's/a + b/int(a) + b/' {SOURCE} && "
            + append(FILE, "def test_text(): assert calc.add('1', 2) == 3"),
            None,
            None,
        ),
    ],
    ids=["no test", "idle", "checks nothing", "gutted", "a constant", "nothing to mutate", "truly red"],
)
def test_a_feature_needs_red_before_green(judge, change, objection, note):
    verdict = judge(change, kind="feature")
    assert rules(verdict) - ({"code-unnoticed"} if objection == "no-red-test" else set()) == {objection} - {None}
    assert note in finding(verdict, "weak-red").message if note else "weak-red" not in notes(verdict)


def test_a_test_that_turns_red_through_its_data_counts_beside_an_idle_new_one(judge, repo):
    test = "import calc\ndef test_add(): assert calc.add(1, 2) == int(open('tests/sum.txt').read())"
    repo.commit({FILE: test, "tests/sum.txt": "3"})
    change = BREAKING, "echo -1 > tests/sum.txt", put("tests/test_idle.py", "def test_idle(): pass")
    assert rules(judge(*change, kind="feature", mayChangeTests=["tests/"])) == set()


def test_mending_a_failing_test_is_red_before_green(judge, repo):
    repo.sh(BREAKING)
    repo.commit()
    assert judge(f"git checkout HEAD~1 -- {SOURCE}", kind="feature").findings == ()


@pytest.mark.thorough
def test_xdist_and_coverage_hide_nothing_from_the_probe(judge, repo):
    site = next(repo.path.glob(".venv/lib/*/site-packages"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-qU", "--target", site, "pytest-xdist", "pytest-cov"], check=True
    )
    repo.commit(manifest(test=f"{TEST} -n2 --cov=src"))
    verdict = judge(adding("twice"), kind="feature", coverage=True)
    assert (verdict.verdict, verdict.tests_passed, notes(verdict)) == ("accepted", 2, set())
