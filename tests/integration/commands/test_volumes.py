"""What workers save outlives their sandboxes, and stays out of the verifier's."""

import pytest
from support.model import Say, bash, call, submit
from support.repos import LIGHT, Repo, part

from fleet_rlm import Fleet, FleetError

SAVE = call("save_memory", path="memory/how é.md", content="Run make first.")
STOP = submit(successState="failure")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my project", LIGHT)


@pytest.mark.parametrize("sandbox", ["local", "daytona", "none"])
@pytest.mark.thorough(after=1)
def test_a_later_worker_and_the_user_get_what_was_saved(run, model, request, tmp_path, sandbox):
    if sandbox == "daytona":
        request.getfixturevalue("daytona")
    settings = {"sandbox": sandbox, "volume": "notes"}
    run(SAVE, STOP, Say([("recall_memory", {"path": "memory/how é.md"}), ("list_memory", {})]), STOP, settings=settings)
    assert "memory/how é.md" in model.seen[2].assignment
    assert model.seen[3].results == ["Run make first.", "memory/how é.md\t15 bytes"]
    fleet = Fleet(**settings)
    assert fleet.volumes() == ["notes"]
    assert [file.read_text() for file in fleet.download("notes", "memory", tmp_path / "out")] == ["Run make first."]


def test_no_path_leaves_the_volume_and_the_verifier_has_none(run, cli, model, repo, tmp_path):
    (tmp_path / "private").write_text("The host's own.")
    links = f"cd /home/daytona/memory; ls; ln -s /tmp meta/out; ln -s {tmp_path}/private meta/host"
    escapes = [("save_memory", {"path": path, "content": "x"}) for path in ("../x", "/tmp/x", "meta/out/x", "a\0b")]
    feature = {"id": "f", "description": "Do.", "acceptance": ["test ! -e /home/daytona/memory"]}
    assert run(SAVE, bash(links), Say(escapes), bash(part("a")), submit(), features=[feature]).status == "completed"
    _, listing, *refusals = model.seen[3].results
    assert listing.split()[:4] == ["artifacts", "buffers", "memory", "meta"]
    assert all("leads out" in refusal for refusal in refusals[:3]) and refusals[3].startswith("Error")
    (name,) = cli.json("volumes")["volumes"]
    assert cli.json("volumes", name)["files"] == [{"path": "memory/how é.md", "size": 15}]
    Fleet().download(name, "", tmp_path / "out")
    for volume, path, said in [(name, "meta/host", "leads out"), (name, "", "in the way"), ("../x", "", "no volume")]:
        with pytest.raises(FleetError, match=said):
            Fleet().download(volume, path, tmp_path / "out")


def test_each_repository_has_its_own_volume(run, model, tmp_path):
    run(SAVE, STOP, attempts=1)
    run(call("list_memory"), STOP, attempts=1, id="n", repo=Repo(tmp_path / "other/my project", LIGHT).path)
    assert model.seen[-1].last == "Nothing is saved."
    with pytest.raises(FleetError, match="cannot name a volume"):
        run(id="o", settings={"volume": "../x"})


@pytest.mark.parametrize("sandbox", ["local", "daytona"])
@pytest.mark.thorough(after=1)
def test_a_volume_is_made_once_and_only_its_own_empty_folders_can_be_deleted(request, sandbox):
    if sandbox == "daytona":
        request.getfixturevalue("daytona")
    fleet = Fleet(sandbox=sandbox)
    assert fleet.volume_create("v") == "v" and fleet.volumes() == ["v"]
    for name, said in {"v": "there already", "../v": "cannot name a volume", None: "Give either"}.items():
        with pytest.raises(FleetError, match=said):
            fleet.volume_create(name)
    fleet.volume_write("v", "old/a.txt", b"A")
    for path, said in {"old": "not empty", "meta/": "every volume has", "": "every volume has"}.items():
        with pytest.raises(FleetError, match=said):
            fleet.volume_delete("v", path)
    fleet.volume_delete("v", "old/a.txt")
    fleet.volume_delete("v", "old/")
    assert "old/" not in [file.path for file in fleet.volume_files("v", recursive=False)]
