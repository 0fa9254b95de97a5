"""What a snapshot holds, and what it tells the worker that it leaves out."""

import os
import re
import shutil
from contextlib import ExitStack, closing

import pytest
from support.repos import Repo

from fleet_rlm import backends
from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.runtime.settings import load_settings
from fleet_rlm.workspace import lfs, missing_files, sharing
from fleet_rlm.workspace.mirror import FilterError, Mirror
from fleet_rlm.workspace.repository import Repository
from fleet_rlm.workspace.working_copy import WorkingCopy

LFS = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


class Worker:
    """A worker's sandbox, and the mirror that its snapshots go to."""

    def __init__(self, mirror, sandbox, start, snapshot, lent):
        self.mirror, self.sandbox, self.start = mirror, sandbox, start
        for path, data in lent.items():
            sandbox.write(path, data)
        self.copy = WorkingCopy(sandbox, start, snapshot, tuple(lent))

    def sh(self, command):
        result = self.sandbox.run(f"set -e; {command}", timeout=60)
        assert result.ok, result.output
        return result.output

    def change(self, command):
        """Run a command, and return the committed content of each file that differs from the start."""
        self.sh(command)
        head = self.mirror.commit(self.copy.snapshot(), self.start)
        paths = self.mirror.git.names("diff-tree", "-r", "-z", "--name-only", self.start, head)
        return {path: self.mirror.tree(head).bytes(path) for path in paths}

    @property
    def left_out(self):
        return self.copy.latest.left_out


@pytest.fixture
def open_worker(repo, back_end, tmp_path_factory):
    with ExitStack() as stack:

        def open_(snapshot=None, lent=None, kind="local"):
            start = repo.git("rev-parse", "HEAD")
            made = Mirror.create(tmp_path_factory.mktemp("mirror"), Repository(repo.path), start)
            sandbox = stack.enter_context(closing(back_end(kind).open(made.source(start), Environment())))
            return Worker(made, sandbox, start, snapshot, lent or {})

        yield open_


def test_no_snapshot_holds_a_lent_file(open_worker):
    worker = open_worker(lent={"key.local": b"secret", "deep/[a] *.local": b"other"})
    assert worker.change("echo a > a; git add -f key.local deep") == {"a": b"a\n"}
    assert worker.change("git commit -qm All; echo more >> key.local") == {"a": b"a\n"}
    assert set(worker.change("echo > .gitignore; touch 'deep/a b.local'")) == {".gitignore", "a", "deep/a b.local"}
    assert not worker.left_out
    assert "copy" not in worker.change("cp deep/?a?*.local copy") and "copy is a copy" in worker.left_out


def test_line_ends_follow_the_attributes_and_untouched_files_stay(open_worker, repo):
    repo.commit({"old.txt": "a\r\n", "mixed.bat": "a\r\nb\n", "other.md": "a\r\n"})
    repo.write({".gitattributes": "*.txt text\n*.bat text eol=crlf\n"})
    repo.sh("git add .gitattributes; git commit -qm Attributes; echo '*.own text' > .git/info/attributes")
    worker = open_worker()
    assert worker.sandbox.read("mixed.bat") == b"a\r\nb\r\n"
    assert worker.change("touch old.txt mixed.bat") == {}
    change = worker.change(
        r"printf 'x\r\n' | tee new.bat new.own new.raw; echo '*.md text' >> .gitattributes; touch *.md"
    )
    del change[".gitattributes"]
    assert change == {"new.bat": b"x\n", "new.own": b"x\n", "new.raw": b"x\r\n"}
    assert worker.change("chmod +x old.txt")["old.txt"] == b"a\r\n"
    assert worker.change("echo b >> old.txt")["old.txt"] == b"a\nb\n"
    assert open_worker(worker.copy.latest).sandbox.read("new.bat") == b"x\r\n"


def test_autocrlf_applies_to_new_files(open_worker, repo):
    repo.commit({"old.txt": "a\r\n"})
    repo.git("config", "core.autocrlf", "true")
    assert open_worker().change(r"printf 'x\r\n' | tee -a new.txt old.txt") == {
        "new.txt": b"x\n",
        "old.txt": b"a\r\nx\r\n",
    }


@pytest.mark.parametrize("kind", ["local", "daytona"])
def test_lfs_files_have_their_content_and_become_pointers(daytona, open_worker, repo, kind):
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.commit({"plain.bin": "from before LFS"})
    repo.write({".gitattributes": LFS, "a $b.bin": b"\0one", "kept.bin": "two", "absent.bin": "three"})
    repo.sh("git add .gitattributes a*.bin kept.bin; git commit -qm LFS")
    lfs.Store.of(Repository(repo.path)).path(lfs.Pointer.to(b"three")).unlink()
    assert missing_files.notes(Repository(repo.path), "HEAD") == [
        "Sandboxes get only pointers for 1 Git LFS file: absent.bin. Run `git lfs pull`."
    ]

    worker = open_worker(kind=kind)
    assert worker.sandbox.read("a $b.bin") == b"\0one" and worker.change("touch *.bin") == {}
    assert not worker.sh("git status --porcelain -- a*.bin kept.bin")
    assert worker.sh("echo x > kept.bin; git checkout -q kept.bin; cat kept.bin").endswith("two")
    wanted = {"a $b.bin": b"\0one!", "new.bin": b"new"}
    pointers = {path: bytes(lfs.Pointer.to(content)) for path, content in wanted.items()} | {"empty.bin": b""}
    assert worker.change("printf ! >> 'a $b.bin'; printf new > new.bin; touch empty.bin") == pointers

    later = open_worker(worker.copy.latest, kind=kind)
    assert later.sandbox.read("new.bin") == b"new" and later.change("true") == pointers
    assert lfs.Pointer.to(b"new") in later.mirror.lfs_store
    assert later.change("sed s/5$/6/ absent.bin > fake.bin") == pointers and "LFS pointer" in later.left_out
    assert "kept.bin" not in later.change("rm .gitattributes; touch kept.bin")


def test_lfs_content_past_the_limit_stays_a_pointer(open_worker, repo, monkeypatch):
    monkeypatch.setattr(lfs, "MAX_CHECKOUT_MB", 1)
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.commit({".gitattributes": LFS, "large.bin": bytes(2**20), "small.bin": "small"})
    assert open_worker().sh("cat small.bin; head -c 7 large.bin") == "smallversion"
    assert "large.bin. The limit is 1 MB" in missing_files.notes(Repository(repo.path), "HEAD")[0]


def test_the_fingerprint_changes_when_the_user_gets_objects_or_submodules(repo, mirror, tmp_path):
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(Repo(tmp_path / "lib").path), "lib")
    head = repo.commit({"a.bin": bytes(lfs.Pointer.to(b"content"))})
    seen = [missing_files.fingerprint(mirror(), head), missing_files.fingerprint(mirror(), head)]
    lfs.Store.of(Repository(repo.path)).add(b"content")
    seen.append(missing_files.fingerprint(mirror(), head))
    repo.git("submodule", "deinit", "lib")
    seen.append(missing_files.fingerprint(mirror(), head))
    assert seen[0] == seen[1] and len(set(seen)) == 3


def test_a_file_for_another_filter_is_refused_here_and_on_other_machines(open_worker, repo, tmp_path):
    repo.commit({".gitattributes": "secrets/* filter=git-crypt\n", "secrets/old": "cipher"})
    worker = open_worker()
    assert worker.change("echo plain > secrets/new; echo a > a") == {"a": b"a\n"}
    assert "secrets/new must pass through the git filter 'git-crypt'" in worker.left_out
    assert "secrets/old" not in worker.change("rm secrets/new .gitattributes; echo plain > secrets/old")
    assert "secrets/old must" in worker.left_out

    files = backends.store(backends.app_context(load_settings())).shared_files("r")
    setup = sharing.Publisher(files, worker.mirror, None).publish_setup(worker.start)
    other = sharing.Replica(files, tmp_path / "replica", worker.start).make_mirror(setup, worker.start, tmp_path / "o")
    with pytest.raises(FilterError, match="git-crypt"):
        other.commit(Snapshot(tree=other.tree(worker.start).edited({"secrets/new": b"plain"}).id), worker.start)


def test_a_shared_file_that_is_gone_is_not_taken_for_an_empty_one(either_database, tmp_path):
    files = backends.store(backends.app_context(load_settings())).shared_files("r")
    with (tmp_path / "out").open("wb") as file, pytest.raises(FleetError, match="lacks the shared file lfs/gone"):
        files.get("lfs/gone", file)


@pytest.mark.parametrize("kind", ["local", "daytona"])
def test_nested_submodules_have_their_files_and_edits_in_them_are_named(daytona, open_worker, repo, tmp_path, kind):
    inner, outer = Repo(tmp_path / "inner", {"deep.txt": "deep\n"}), Repo(tmp_path / "outer", {"top.txt": "top\n"})
    submodule = ("-c", "protocol.file.allow=always", "submodule")
    outer.git(*submodule, "add", str(inner.path), "inner")
    outer.commit()
    repo.git(*submodule, "add", str(outer.path), "vendor/a lib")
    repo.commit()
    assert missing_files.missing_submodules(Repository(repo.path), "HEAD") == ["vendor/a lib/inner"]
    repo.git(*submodule, "update", "--init", "--recursive")
    assert not missing_files.notes(Repository(repo.path), "HEAD")

    worker = open_worker(kind=kind)
    assert worker.change("cd vendor/a*; grep deep inner/deep.txt; touch top.txt a.pyc") == {} and not worker.left_out
    assert worker.change("echo a > a; cd vendor/a*; echo x > inner/deep.txt; rm top.txt; touch new") == {"a": b"a\n"}
    assert all(word in worker.left_out for word in ("submodule", "inner/deep.txt", "top.txt", "lib/new"))
    undo = re.search("`(.*)`", worker.left_out)[1]
    assert worker.change(undo) == {"a": b"a\n"} and not worker.left_out
    worker.change(f"git update-index --cacheinfo '160000,{worker.start},vendor/a lib'")
    assert "submodule" in worker.left_out
    assert worker.change(undo) == {"a": b"a\n"} and not worker.left_out

    removed = worker.change("git rm -qf vendor/a*")
    assert "vendor/a lib" in removed and not worker.left_out
    assert open_worker(worker.copy.latest, kind=kind).change("touch a") == removed


def test_what_git_writes_to_stderr_is_no_problem(open_worker, tmp_path, monkeypatch):
    (shim := tmp_path / "bin/git").parent.mkdir()
    shim.write_text(f'#!/bin/sh\necho "git: warning: confstr() failed" >&2\nexec {shutil.which("git")} "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.environ['PATH']}")
    worker = open_worker(kind="none")
    assert "confstr" in worker.sh("git status")
    assert worker.change("echo a > a") == {"a": b"a\n"} and not worker.left_out
