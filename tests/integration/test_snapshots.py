"""What a snapshot holds, and what it tells the worker that it leaves out."""

from contextlib import ExitStack, closing

import pytest

from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.workspace.working_copy import WorkingCopy


class Desk:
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
def desk(repo, mirror, back_end):
    with ExitStack() as stack:

        def open_(snapshot=None, lent=None, kind="local"):
            made, start = mirror(), repo.git("rev-parse", "HEAD")
            sandbox = stack.enter_context(closing(back_end(kind).open(made.source(start), Environment())))
            return Desk(made, sandbox, start, snapshot, lent or {})

        yield open_


def test_no_snapshot_holds_a_lent_file(desk):
    worker = desk(lent={"key.local": b"secret", "deep/[a] *.local": b"other"})
    assert worker.change("echo a > a; git add -f key.local deep") == {"a": b"a\n"}
    assert worker.change("git commit -qm All; echo more >> key.local") == {"a": b"a\n"}
    assert set(worker.change("echo > .gitignore; touch 'deep/a b.local'")) == {".gitignore", "a", "deep/a b.local"}
    assert not worker.left_out
