"""Questions over files, from the command line and from a worker."""

import json

import pytest
from support.documents import PICTURE, docx, pdf
from support.model import Say, bash, call, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


def python(code):
    return call("python", code=code)


def answering(*citations):
    return python(
        f"SUBMIT(answer='Thirty days.', citations={[{'path': path, 'quote': quote} for path, quote in citations]})"
    )


@pytest.fixture
def papers(tmp_path):
    (folder := tmp_path / "papers").mkdir()
    (folder / "terms.pdf").write_bytes(pdf("Welcome", "Refunds take\nthirty days."))
    (folder / "notes é.txt").write_bytes("One\r\nA refund is café money.\r\n".encode("utf-16"))
    (folder / "scan.pdf").write_bytes(pdf(PICTURE))
    (folder / "memo.docx").write_bytes(docx("Hello", "No refund on Sundays."))
    (folder / ".env").write_text("refund=secret")
    (folder / "link.txt").symlink_to(folder / ".env")
    return folder


def test_an_answer_cites_the_places_where_we_found_its_quotations(cli, model, papers):
    quotes = [
        ("papers/terms.pdf", "take thirty days"),
        ("papers/notes é.txt", "café money"),
        ("papers/memo.docx", "Sundays"),
    ]
    model.play(
        Say(text="Hm."),
        python("print('```'); grep('refund')"),
        answering(quotes[0], ("papers/terms.pdf", "a week")),
        answering(*quotes),
    )
    result = cli("ask", "How long do refunds take?", papers)
    assert result.returncode == 0 and "scan.pdf is a scan" in result.stderr and "grep('refund')" in result.stderr
    assert all(
        text in result.stdout for text in ("Thirty days.", "terms.pdf, page 2", "é.txt, line 2", "docx, paragraph 2")
    )
    assert "Refunds take" in model.seen[2].last and "'a week'" in model.seen[3].last
    assert not any("secret" in seen.text for seen in model.seen)


def test_a_quotation_that_stays_false_is_marked_and_fails(cli, model, papers):
    model.play(*[answering(("terms.pdf", "a week"), ("/etc/passwd", "root"))] * 3)
    result = cli("ask", "How long?", papers / "terms.pdf", "--json")
    assert (
        result.returncode == 1
        and [citation["verified"] for citation in json.loads(result.stdout)["citations"]] == [False] * 2
    )


@pytest.mark.parametrize(
    ("replies", "options", "said"),
    [
        ([Say(text="It is thirty days.")] * 4, {}, "no code to run"),
        ([python("if")] * 2, {"max_steps": 2}, "no answer after 2 steps"),
        ([python("llm_query_batched(['a'] * 9)"), *[Say(text="a")] * 9], {"max_tokens": 3000}, "higher --max-tokens"),
    ],
)
def test_without_code_that_submits_there_is_no_answer(model, papers, replies, options, said):
    model.play(*replies)
    with pytest.raises(FleetError, match=said):
        Fleet().ask("How long?", [papers / "notes é.txt"], **options)
    assert len(model.seen) <= 4


@pytest.mark.parametrize(("name", "said"), [("scan.pdf", "is a scan"), ("absent", "no file or folder")])
def test_a_named_file_that_cannot_be_read_is_an_error(model, papers, name, said):
    with pytest.raises(FleetError, match=said):
        Fleet().ask("How long?", [papers / "terms.pdf", papers / name])
    assert not model.seen


def test_no_prompt_grows_large_and_chunks_are_analyzed_by_sub_calls(model, repo):
    repo.commit({"big.txt": "é hay\n" * 9000, ".gitignore": "ignored"})
    repo.write({"ignored": "x"})
    found = call("submit", relevant=[{"point": "Hay.", "confidence": "high"}], missing=[], suggested_queries=["straw"])
    model.refuse = lambda seen: found if "Query: what" in seen.assignment else None
    steps = python("llm_query(read('my project/big.txt'))"), python("analyze('what', chunks('my project/big.txt'))")
    model.play(*[python("read('my project/big.txt')")] * 10, *steps, answering())
    answer = Fleet().ask("What is in it?", repo.path)
    assert max(len(seen.text.encode()) for seen in model.seen) < 50_000 and "project/ignored" not in model.seen[0].text
    assert "40,000 bytes" in model.seen[0].text and "images" not in model.seen[0].text
    assert "Split the text" in model.seen[11].last and "big.txt:2858" in model.seen[-1].last
    assert answer.usage.tokens == 1100 * (13 + 4)


def test_a_worker_reads_its_context_and_its_sub_calls_count_against_the_budget(run, model, papers):
    given = "/home/daytona/context/papers"
    mission = run(
        call("load_document", path=f"{given}/terms.pdf"),
        Say(
            [
                ("read_file_slice", {"path": f"{given}/{name}", "start_line": 2})
                for name in ("memo.docx", "notes é.txt", "scan.pdf")
            ]
        ),
        bash(f"echo x > {given}/new; ls -A {given}"),
        call("rlm_query", question="How long?", paths=[given, "test_base.py"]),
        python("llm_query(grep('refund|True'))"),
        Say(text="Thirty days."),
        answering((f"{given}/terms.pdf", "thirty days")),
        bash(part("a")),
        context_paths=[papers],
        max_total_steps=8,
    )
    loaded, memo, notes, scan, listing, answer, *_ = model.seen[-1].results
    assert given in model.seen[0].assignment and "[page 2]\n4\tRefunds take" in loaded
    assert (memo, notes) == ("2\tNo refund on Sundays.", "2\tA refund is café money.") and "is a scan" in scan
    assert "Read-only" in listing and ".env" not in listing and "link" not in listing
    assert "assert True" in model.seen[5].last and "café" in model.seen[5].last and "terms.pdf, page 2" in answer
    assert (mission.status, mission.usage.tokens) == ("waiting", 8800)
    model.play(submit())
    assert Fleet().resume("m", max_total_steps=9).status == "completed"


def test_chunks_are_measured_in_bytes_and_submodules_and_odd_names_are_read(model, repo, monkeypatch):
    Repo(repo.path / "inner", {"cjk.txt": "中文" * 30_000})
    repo.commit({"~$lock.txt": "x", "old.doc": b"\0\0\1\2" * 9})
    monkeypatch.chdir(repo.path)
    model.play(python("max(len(text.encode()) for text in chunks('my project/inner/cjk.txt').values())"), answering())
    answer = Fleet().ask("What is in it?", [".", "~$lock.txt"])
    assert "15000" in model.seen[1].last and "old.doc" in answer.warnings[0]
