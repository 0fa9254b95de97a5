import re
from pathlib import Path

from support.model import bash, call, respond, submit
from support.repos import adding


def test_the_example_in_the_docs_runs(model, repo, monkeypatch, capsys):
    page = Path(__file__).parents[2] / "docs/python.md"
    model.play(call("count_lines", path="tests/test_add.py"), bash(adding("twice")), submit())
    monkeypatch.chdir(repo.path)
    exec(re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1], {})
    assert model.seen[1].last == "5" and capsys.readouterr().out.startswith("completed fleet/")


def test_the_example_of_a_chat_runs(model, repo, monkeypatch, capsys):
    page = Path(__file__).parents[2] / "docs/python.md"
    model.play(bash(adding("twice")), submit(), call("today"), respond("Released."))
    monkeypatch.chdir(repo.path)
    exec(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1], {})
    assert model.seen[-1].last == "1 May" and capsys.readouterr().out == "completed\nReleased.\n"
