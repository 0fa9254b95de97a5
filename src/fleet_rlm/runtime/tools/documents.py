"""Documents, and questions about more text than fits a worker's context."""

import hashlib
import json
import os
import posixpath

from fleet_rlm.domain.sandbox import MAX_FILE, Sandbox
from fleet_rlm.domain.text import count
from fleet_rlm.formats.documents import MAX_CONVERTED, Document, UnreadableError, read_document
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError, as_tool_error
from fleet_rlm.runtime.tools.files import numbered_slice

MAX_FILES, MAX_DOCUMENTS, STEPS = 100_000, 200, 15
_SURVEY = """python3 -I -c '
import json, os, subprocess, sys
def below(path):
    listed = subprocess.run(["git", "ls-files", "-zco", "--exclude-standard"], cwd=path, capture_output=True).stdout
    names = [os.path.join(path, os.fsdecode(name)) for name in listed.split(b"\\0") if name]
    return names or [os.path.join(top, name) for top, _, files in os.walk(path) for name in files]
def is_utf8(name):
    try:
        with open(name, encoding="utf-8") as file:
            while file.read(2**20):
                pass
    except UnicodeDecodeError:
        return False
    return True
found = {}
for path in json.loads(os.environ["PATHS"]):
    if not os.path.exists(path):
        sys.exit(path + " does not exist.")
    for name in filter(os.path.isfile, below(path) if os.path.isdir(path) else [path]):
        with open(name, "rb") as file:
            start = file.read(8000)
        is_text, is_document = b"\\0" not in start, name.lower().endswith((".pdf", ".docx"))
        is_wide = start[:2] in (b"\\xff\\xfe", b"\\xfe\\xff")
        if is_text or is_wide or is_document:
            found[os.path.normpath(name)] = [os.path.getsize(name), is_text and not is_document and is_utf8(name)]
with open(os.environ["LIST"], "w") as out:
    json.dump(found, out)
'"""


@tool_fn
def load_document(context: ToolContext, path: str) -> str:
    """Turn a PDF, DOCX, HTML or oddly encoded file into a text file, and show its start."""
    context.visit(path)
    with as_tool_error(UnreadableError):
        document, saved = _convert(context.sandbox, path)
    about = f"The text has {count(document.text.count(10), 'line')}, and is in {saved}. {document.warning}".strip()
    start = b"\n".join(document.text[:8000].split(b"\n")[:60])
    return f"{about}\n{numbered_slice(start, path, 1, 60)}"


@tool_fn
def rlm_query(context: ToolContext, question: str, paths: list[str]) -> str:
    """Have a second agent answer from files or folders too large to read, with checked quotations. Costly."""
    from fleet_rlm.runtime.rlm.adapter import NoAnswerError  # These import DSPy, which is slow.
    from fleet_rlm.runtime.rlm.reader import Corpus, Reader

    if context.complete is None:
        raise ToolError("No model can be called from here.")
    sandbox, files = context.sandbox, _survey(context.sandbox, paths)
    texts = {name: posixpath.join(sandbox.root, name) for name, (_, is_plain) in files.items() if is_plain}
    sizes, converted, warnings = {name: files[name][0] for name in texts}, {}, []
    for name in [name for name in files if name not in texts]:
        try:
            converted[name], texts[name] = _convert(sandbox, name)
            sizes[name] = len(converted[name].text)
            warnings.append(converted[name].warning)
        except (UnreadableError, OSError) as error:
            warnings.append(str(error))
    if not texts:
        raise ToolError(" ".join(["There is no text in these paths.", *warnings[:5]]))
    corpus = Corpus(texts, sizes, lambda name: converted.get(name) or Document(sandbox.read(name)))
    reader = Reader(sandbox, corpus, context.complete, context.batch_concurrency, context.stop)
    with as_tool_error(NoAnswerError):
        answer = reader.answer(question, STEPS)
    cited = [f"- {found.place}: {found.quote}" for found in answer.citations] or ["No quotation supports this."]
    return "\n".join([answer.answer, *cited, *list(filter(None, warnings))[:10]])


def _convert(sandbox: Sandbox, path: str) -> tuple[Document, str]:
    document = read_document(sandbox.read(path, limit=MAX_CONVERTED), path)
    saved = f"{sandbox.scratch}/documents/{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}.txt"
    sandbox.write(saved, document.text)
    return document, saved


def _survey(sandbox: Sandbox, paths: list[str]) -> dict[str, tuple[int, bool]]:
    """Return each file's size, and whether it is UTF-8 text as it stands. Binary files are left out."""
    listing = f"{sandbox.scratch}/survey.json"
    if not (result := sandbox.run(_SURVEY, timeout=300, env={"PATHS": json.dumps(paths), "LIST": listing})).ok:
        raise ToolError(result.output.strip()[-300:])
    files: dict[str, tuple[int, bool]] = json.loads(sandbox.read(listing))
    if len(files) > MAX_FILES or sum(not is_plain for _, is_plain in files.values()) > MAX_DOCUMENTS:
        raise ToolError(f"That is more than {MAX_FILES:,} files, or {MAX_DOCUMENTS} to convert. Name fewer.")
    if large := next((name for name, (size, _) in files.items() if size > MAX_FILE), None):
        raise ToolError(f"{large} is over {MAX_FILE // 2**20} MB. Cut it up with `split`, and name the parts.")
    return files
