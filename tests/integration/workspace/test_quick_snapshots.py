"""A checkpoint looks only at the files that were written, and must give what a look at every file gives."""

import random
import shlex
from contextlib import ExitStack, closing

import pytest

from fleet_rlm.domain.sandbox import Environment
from fleet_rlm.workspace import working_copy
from fleet_rlm.workspace.working_copy import WorkingCopy

FOLDERS = ("", "", "src/", "src/deep/", "a b/", "build/", "new/", "new/er/")
NAMES = ("a.txt", "b.py", "c.log", "d.bat", "é [1]*", "-x", ":colon", "back\\slash", "src", "new", "key.local")
FILES = {
    ".gitignore": "*.log\nbuild/\n",
    "a.txt": "a\r\n",
    "src/b.py": "b\n",
    "src/deep/a.txt": "a\r\nb\n",
    "a b/d.bat": "d\r\n",
}
COMMON = (
    "echo {n} >> {a}",
    "echo {n} >> {a}",
    "mkdir -p $(dirname {a}); printf '{n}\\r\\n' > {a}",
    "mkdir -p {folder}; echo {n} > {folder}/b.py",
    "sed -i s/^/{n}/ {old}",
    "touch {old}",
    "chmod +x {old}",
    "cp {old} {a}",
    "mv {old} {a}",
    "rm -f {old}",
    "rm -rf {a}",
    "ln -s {old} {a}",
)
RARE = (
    "rm -rf {folder}",
    "mv {folder} {a}",
    "rm -rf {folder}; ln -s src {folder}",
    "rm -rf {folder}; echo {n} > {folder}",
    "rm -f {old}; mkdir {old}; echo {n} > {old}/a.txt",
    "ln {old} {a}; echo {n} >> {a}",
    "echo '*.py' >> {folder}/.gitignore",
    "echo '!c.log' >> .gitignore",
    "echo '*.txt text' >> {folder}/.gitattributes",
    "rm -f .gitignore .gitattributes",
    "git add -f {old}",
    "git add -A; git commit -qm 'Step {n}'",
    "git reset -q",
    "git checkout -q .",
    "git init -q {folder}; cd {folder}; git -c user.name=a -c user.email=a@b commit -qm {n} --allow-empty",
    "echo {n} > '\"quoted'; echo {n} > $'line\\nbreak'; echo {n} > $'\\xff'",
)


@pytest.fixture
def open_copy(repo, mirror, back_end):
    with ExitStack() as stack:

        def open_(kind="local", lent=()):
            start, made = repo.git("rev-parse", "HEAD"), mirror()
            sandbox = stack.enter_context(closing(back_end(kind).open(made.source(start), Environment())))
            for path in lent:
                sandbox.write(path, b"secret")
            copy = WorkingCopy(sandbox, start, lent=lent)
            copy.snapshot(quick=True)
            return copy, made

        yield open_


def after(copy, command):
    """Run a command and take a checkpoint. Return it, and whether it was made without a look at every file."""
    sandbox = copy.sandbox
    sandbox.run(f"touch -t 200001010000 {sandbox.scratch}/staged; {command}", timeout=60)
    snapshot = copy.snapshot(quick=True)
    return snapshot, not sandbox.run(f"find {sandbox.scratch}/staged -mtime -1", timeout=60).output


def full_look(copy):
    """Take a full snapshot with a copy of the scratch folder, so that the next checkpoint does not gain from it."""
    scratch = copy.sandbox.scratch
    other = {"S": f"{scratch}/other", "LAST": "", "MAX_MB": str(working_copy.MAX_CHANGE_MB)}
    copy.sandbox.run(f"cd {scratch}; rm -rf other; all=$(ls); mkdir other; cp -Rp $all other", timeout=60)
    tree, left_out, _ = copy._git("snapshot", other).split("\0")
    return tree, bool(left_out)


def random_command(chance, present):
    def path():
        return f"./{chance.choice(FOLDERS)}{chance.choice(NAMES)}"

    words = {"a": path(), "old": chance.choice(present or [path()]), "folder": chance.choice(FOLDERS[2:])[:-1]}
    form = chance.choice(RARE if chance.random() < 0.15 else COMMON)
    return f"({form.format(n=chance.randrange(1000), **{key: shlex.quote(word) for key, word in words.items()})})"


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize("seed", range(4))
def test_a_checkpoint_equals_a_full_snapshot_after_random_edits(open_copy, repo, seed):
    repo.commit(FILES)
    repo.write({"build/kept.txt": "tracked\n", "c.log": "tracked\n"})
    if seed % 2:
        repo.write({".gitattributes": "*.txt text\n*.bat text eol=crlf\n", "src/.gitattributes": "-x filter=crypt\n"})
        repo.sh("git add .gitattributes src/.gitattributes")
    repo.sh("git add -f build c.log; git commit -qm More")
    (copy, mirror), chance = open_copy(lent=("key.local",) if seed % 4 > 1 else ()), random.Random(seed)
    history, quick = [], 0
    for _ in range(20):
        listed = copy.sandbox.run("find . -name .git -prune -o -name .venv -prune -o -type f -print", timeout=60).output
        history.append("; ".join(random_command(chance, sorted(listed.splitlines())) for _ in range(2)))
        snapshot, was_quick = after(copy, history[-1])
        assert (snapshot.tree, bool(snapshot.left_out)) == full_look(copy), "\n".join(history)
        mirror.git("unpack-objects", "-q", "--strict", stdin=snapshot.pack)
        mirror.git("rev-list", "--objects", snapshot.tree)
        quick += was_quick
    assert quick and copy.snapshot().tree == snapshot.tree


@pytest.mark.parametrize("kind", ["local", "daytona"])
def test_everyday_edits_need_no_full_look_and_are_restored(daytona, open_copy, repo, back_end, kind):
    repo.commit(FILES)
    copy, mirror = open_copy(kind)
    after(copy, "echo 0 > forced.log; git add -f forced.log; git commit -qm Forced")
    for command in (
        "echo 1 >> src/b.py",
        "sed -i s/1/2/ src/b.py",
        "mkdir -p new/er build; echo 3 | tee new/er/c build/ignored",
        "mv a.txt moved.txt; rm -r src/deep",
        "echo 4 >> forced.log",
    ):
        snapshot, was_quick = after(copy, command)
        assert was_quick and snapshot.message == "Forced", command
    with closing(back_end(kind).open(mirror.source(copy.start), Environment())) as sandbox:
        WorkingCopy(sandbox, copy.start, snapshot)
        result = sandbox.run("cat src/b.py new/er/c forced.log; ls -d build src/deep *.txt 2>&-", timeout=60)
    assert result.output.split() == ["b", "2", "3", "0", "4", "moved.txt"]


def test_deleted_attributes_convert_no_later_file(open_copy, repo):
    repo.commit({".gitattributes": "*.txt text\n"})
    copy, mirror = open_copy()
    after(copy, "rm .gitattributes")
    snapshot, _ = after(copy, r"printf 'a\r\n' > new.txt")
    assert mirror.tree(mirror.commit(snapshot, copy.start)).bytes("new.txt") == b"a\r\n"


def test_files_that_pass_the_limit_together_are_named_at_the_checkpoint(open_copy, monkeypatch):
    monkeypatch.setattr(working_copy, "MAX_CHANGE_MB", 1)
    copy, _ = open_copy()
    assert not after(copy, "head -c 600000 /dev/urandom > one")[0].left_out
    assert "over 1 MB" in after(copy, "head -c 600000 /dev/urandom > two")[0].left_out
    assert not after(copy, "rm two")[0].left_out


def test_an_edit_in_a_submodule_is_named_at_the_checkpoint(open_copy, repo, tmp_path):
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(type(repo)(tmp_path / "lib").path), "lib")
    repo.commit()
    copy, _ = open_copy()
    assert after(copy, "echo 1 > library")[1]
    assert "lib/new" in after(copy, "echo 1 > lib/new")[0].left_out


def test_a_full_snapshot_holds_a_write_that_no_checkpoint_saw(open_copy):
    copy, mirror = open_copy()
    copy.sandbox.write("unseen", b"1")
    copy.sandbox.touched_paths()
    assert after(copy, "echo 2 > seen")[1]
    assert {"seen", "unseen"} <= mirror.tree(mirror.commit(copy.snapshot(), copy.start)).entries.keys()
