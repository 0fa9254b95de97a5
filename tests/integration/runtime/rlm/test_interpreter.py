"""The interpreter, alone and under `dspy.RLM`."""

import subprocess
import sys
import threading
from pathlib import Path

import dspy
import pytest
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError
from support.model import Say
from support.waiting import processes_with, until

from fleet_rlm import LocalSandboxInterpreter
from fleet_rlm.integrations.providers.daytona.interpreter import DaytonaInterpreter
from fleet_rlm.runtime.agent.signatures import SummarizeLongDocument
from fleet_rlm.runtime.config import configure_planner_from_env
from fleet_rlm.runtime.rlm.channel import Channel
from fleet_rlm.runtime.rlm.interpreter import SandboxInterpreter


@pytest.fixture
def python():
    with LocalSandboxInterpreter(timeout=60, batch_concurrency=4) as interpreter:
        yield interpreter


@pytest.fixture(params=["local", "daytona"])
def kind(request):
    if request.param == "local":
        return LocalSandboxInterpreter
    request.getfixturevalue("daytona")
    return DaytonaInterpreter


def test_findings_are_merged_in_the_sandbox_and_read_with_a_dot(kind, repo, tmp_path):
    points = [{"point": point, "confidence": how} for point, how in [("a", "high"), ("a", "medium"), ("b", "low")]]
    (tmp_path / "given.txt").write_text("Given.")
    code = """
sure = [item for result in all_results for item in result.get('relevant', []) if item['confidence'] != 'low']
unique = list({item['point']: item for item in sure}.values())
SUBMIT(findings=unique, total=len(unique), read=open('/home/daytona/context/given.txt').read())
"""
    with kind(repo_url=f"file://{repo.path}", context_paths=[tmp_path / "given.txt"]) as interpreter:
        result = interpreter.execute(code, variables={"all_results": [{"relevant": points}, {}]})
        assert (result.total, result.findings[0]["point"], result.read) == (1, "a", "Given.")
        assert interpreter.execute("import os; os.system('ls test*'); len(sure)") == "test_base.py\n2\n"
    assert not hasattr(result, "absent") and not list((tmp_path / "state/work").iterdir())


def test_rlm_summarizes_a_long_document_on_the_model_of_the_settings(kind, model, repo):
    def action(code):
        return Say(text=f"<plan>Look.</plan>\n<code>{code}</code>")

    model.play(
        action("said = llm_query(document[-20:]); open('/home/daytona/memory/memory/kept', 'w').write(said)"),
        Say(text="It ends well."),
        action("SUBMIT([said], summary=f'{len(document)} {focus}')"),
    )
    configure_planner_from_env()
    interp = kind(repo_url=repo.path, volume_name="rlm-volume-dspy", timeout=900)
    interp.start()
    try:
        rlm = dspy.RLM(SummarizeLongDocument, interpreter_factory=interp.session, max_iters=20, max_llm_calls=30)
        result = rlm(document="é hay\n" * 500_000 + "the end", focus="Decisions")
        assert interp.execute("open('/home/daytona/memory/memory/kept').read()") == "It ends well.\n"
    finally:
        interp.shutdown()
        dspy.configure(lm=None)
    assert (result.key_points, result.summary) == (["It ends well."], "3000007 Decisions")
    assert model.seen[1].last.endswith("the end") and "import dspy" not in model.seen[0].text


def test_the_example_in_the_docs_runs(model, tmp_path):
    page = (Path(__file__).parents[4] / "docs/long-context.md").read_text()
    (tmp_path / "manual.txt").write_text("Short.")
    model.play(Say(text="<plan>Look.</plan><code>SUBMIT([], document)</code>"))
    command = [sys.executable, "-c", page.partition("```python")[2].partition("```")[0]]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "3\nShort.\n"


def test_faults_in_the_code_are_reported_and_lose_no_state(python, token):
    python.execute("kept = 1")
    with pytest.raises(CodeExecutionError, match=r"(?s)before.*line 2.*ZeroDivisionError"):
        python.execute("print('before')\n1 / 0")
    with pytest.raises(CodeExecutionError, match="SystemExit"):
        python.execute("raise SystemExit")
    with pytest.raises(SyntaxError):
        python.execute("if")
    python.timeout = 0.5
    with pytest.raises(CodeExecutionError, match="was stopped"):
        python.execute(f"import subprocess; subprocess.run('(sleep 600; : {token}) & wait', shell=True)")
    until(lambda: not processes_with(token))
    python.timeout = 60
    assert python.execute("kept") == "1\n" and python.execute("x = 2") is None
    assert len(python.execute("print('é' * 10**7)")) < 101_000


def test_a_process_that_dies_is_replaced_and_says_so(python):
    large = {"text": "x" * 100_000}
    with pytest.raises(CodeExecutionError, match=r"exited 3.*variables are gone"):
        python.execute("import os; os._exit(3)", large)
    assert python.execute("len(text)", large) == "100000\n"


def test_nothing_that_the_code_prints_or_reads_touches_the_messages(kind):
    code = """
import os, subprocess, sys
os.write(1, b'{"final": {}}\\n\\xff')
os.system('echo child; cat; { echo stray >&4; } 2> /dev/null')
print(repr(sys.stdin.read()), double(2))
subprocess.Popen('while :; do echo noise; sleep 0.01; done', shell=True).pid and None
"""
    with kind() as python:
        python.tools["double"] = lambda number: 2 * number
        assert python.execute(code).startswith("{\"final\": {}}\n\ufffdchild\n'' 4\n")
        assert python.execute("os.close(1); SUBMIT(sum(map(double, range(20))))").output == {"output": 380}


def test_what_python_prints_as_it_starts_is_no_message(open_sandbox):
    (box := open_sandbox()).write("site/sitecustomize.py", b"print('Welcome.')")
    box.set_variables({"PYTHONPATH": "site"})
    assert SandboxInterpreter(lambda: box).execute("import sys; 'sitecustomize' in sys.modules") == "True\n"


def test_a_forked_child_neither_answers_nor_hides_a_death(python):
    assert python.execute("import os, time\nif child := os.fork(): os.waitpid(child, 0); print('parent')") == "parent\n"
    with pytest.raises(CodeExecutionError, match="exited 3"):
        python.execute("os._exit(3) if os.fork() else time.sleep(600)")


def test_a_reply_is_heard_whenever_it_comes(python):
    """The delays lie around the 0.1 s for which the host and the guest each wait at a time."""
    for delay in range(90, 111):
        assert python.execute(f"import time; time.sleep({delay / 1000}); {delay}") == f"{delay}\n"


def test_a_large_input_is_sent_again_only_if_it_changes(python, monkeypatch):
    sent, send = [], Channel.send
    monkeypatch.setattr(Channel, "send", lambda self, message: sent.extend(message["changed"]) or send(self, message))
    text, parts = "\ud800" * 100_000, ["y" * 100_000]
    for _ in range(2):
        assert (
            python.execute("size = len(text), len(parts); text = ''; size", {"text": text, "parts": parts})
            == "(100000, 1)\n"
        )
    parts.append("z")
    assert python.execute("parts[-1]", {"text": text, "parts": parts}) == "z\n" and sent == ["text", "parts", "parts"]


def test_batched_calls_run_side_by_side_up_to_the_limit_and_fail_singly(python):
    meeting, threads = threading.Barrier(4, timeout=30), set()

    def llm_query(prompt):
        threads.add(threading.get_ident())
        meeting.wait()
        return str(10 // int(prompt or "x"))

    python.tools["llm_query"] = llm_query
    answers = python.execute("SUBMIT(answers=llm_query_batched(['1', '2', '', '5'] * 2))").answers
    assert [answer[:7] for answer in answers] == ["10", "5", "[ERROR]", "2"] * 2 and len(threads) == 4


def test_a_lost_sandbox_ends_the_interpreter(daytona):
    with DaytonaInterpreter() as interpreter:
        daytona.delete(None, daytona.created[0].id)
        with pytest.raises(CodeInterpreterError, match="sandbox stopped") as caught:
            interpreter.execute("1")
    assert not isinstance(caught.value, CodeExecutionError)
