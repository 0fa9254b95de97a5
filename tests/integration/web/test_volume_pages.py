"""A new user's first volume."""

from support.documents import docx, pdf

from fleet_rlm import Fleet


def upload(person, files):
    chosen = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    person.page.get_by_label("Files of up to").set_input_files(chosen)
    person.press("Upload")


def test_a_volume_is_made_filled_previewed_and_tidied(person, repo):
    person.open("/volumes")
    person.type("For the repository", "mistyped")
    person.press("Make the volume")
    person.sees("There is no file or folder 'mistyped'")
    person.type("For the repository", "..")
    person.press("Make the volume")
    person.sees("is not under this server's root")
    person.does_not_see("--root")
    person.type("For the repository", repo.path.name)
    person.press("Make the volume")
    person.sees("my-project-", "h1")
    (name,) = Fleet().volumes()
    person.type("Into the folder", "papers")
    upload(person, {"taken.txt": b"First."})
    person.sees("Uploaded taken.txt")
    documents = {
        "a.pdf": pdf("Geese honk.", "Ducks quack."),
        "b.docx": docx("Geese honk."),
        "c.html": b"<p>Geese <b>honk</b>.</p><script>alert(1)</script>",
    }
    upload(person, {"taken.txt": b"Second.", **documents, "broken.pdf": b"%PDF-1.4 and no more"})
    person.sees("Uploaded 4 of 5 files.\n'papers/taken.txt' is already in the volume")
    assert Fleet().volume_read(name, "papers/taken.txt") == b"First."
    for file in documents:
        person.open(f"/volumes/{name}?path=papers/{file}")
        person.sees("Geese honk.", ".preview")
    person.looks_over("document")
    person.open(f"/volumes/{name}?path=papers/broken.pdf")
    person.sees("No preview")

    Fleet().volume_write(name, "old/last.txt", b"The last.")
    person.open(f"/volumes/{name}?path=old")
    person.does_not_see("Delete this folder")
    person.press("Delete last.txt")
    person.press("Yes")
    person.press("Delete this folder")
    person.sees("papers", "#list")
    person.does_not_see("old", "#list")
