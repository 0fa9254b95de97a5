"""Verifies a chat's edits, and lands them on its branch."""

from collections.abc import Sequence
from itertools import takewhile

from fleet_rlm.chat.workspace import ChatWorkspace
from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.chat import ChatState, Landing
from fleet_rlm.domain.errors import ConflictError
from fleet_rlm.domain.events import Judged
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.step import Reply, Step
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator.merge.landing import TRAILER, backup_ref, commit_message
from fleet_rlm.runtime.agent.chat_adapter import RESPONSE
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.verification import rules


def verify(writer: ChatWriter, workspace: ChatWorkspace) -> Verdict:
    verdict = _judge(writer, workspace)[1]
    writer.write(Judged(verdict=verdict), notices=(*writer.state.notices, prompts.judged(verdict)))
    return verdict


def land(writer: ChatWriter, workspace: ChatWorkspace, message: str, *, accept: bool | Verdict) -> Landing:
    chat, start, repository = writer.chat, writer.state.start, workspace.mirror.repository
    ref = f"refs/heads/{chat.branch}"
    repository.identity()  # Without one, the user need not wait for the tests.
    snapshot, verdict = _judge(writer, workspace)
    if not _is_accepted(verdict, accept):
        landing = Landing(verdict=verdict, branch=chat.branch)
        writer.write(landing, notices=(*writer.state.notices, prompts.judged(verdict)))
        return landing
    text = commit_message(chat.id, message.strip() or default_message(writer.state, writer.steps), chat.title)
    tip = repository.find(ref)
    if tip and tip != start:
        # It is this very change if the process ended between moving the branch and saying so.
        tree = workspace.mirror.tree(workspace.mirror.commit(snapshot, start)).id
        if repository.git("log", "-1", "--no-show-signature", "--format=%T %P", tip, "--") != f"{tree} {start}":
            raise ConflictError(
                f"{chat.branch} was moved. Keep your own commits on another branch, and put it back with "
                f"`git branch -f {chat.branch} {start[:12]}`."
            )
        workspace.mirror.copy_from_user(f"{(commit := tip)}\n^{start}".encode())
    else:
        commit = workspace.mirror.deliver(snapshot, start, text)
        repository.update_ref(ref, commit, expected=tip or "")
    repository.update_ref(backup_ref(chat.id), commit)
    workspace.close()
    landing = Landing(verdict=verdict, branch=chat.branch, commit=commit)
    notices = (*(notice for notice in writer.state.notices if notice != notes.RESTARTED), prompts.landed(chat.branch))
    writer.write(landing, start=commit, snapshot=None, environment=None, notices=notices)
    return landing


def default_message(state: ChatState, steps: Sequence[Step]) -> str:
    """Return the message for edits that are landed without one, less our trailer."""
    written = state.snapshot.message if state.snapshot else ""
    message = commit_message(state.chat.id, written, _summary(state, steps) or state.chat.title)
    return message.rpartition(f"{TRAILER}: ")[0].strip()


def _summary(state: ChatState, steps: Sequence[Step]) -> str:
    """Return the answer of the turn that last changed the files, or what the user asked for if it has no answer."""
    position = min(state.last_edit or len(steps), len(steps) - 1)
    for step in takewhile(lambda step: not step.message, steps[position:]):
        if answer := _answer(step.reply):
            return answer.partition("\n\n")[0]
    asked = next((step.message for step in reversed(steps[: state.last_edit]) if step.message), "")
    return prompts.users_words(asked).partition("\n\n")[0]


def _answer(reply: Reply) -> str:
    submitted = (str(call.args.get(RESPONSE, "")) for call in reply.calls if call.name == "submit")
    return next(submitted, "" if reply.calls else reply.text)


def _is_accepted(verdict: Verdict, accept: bool | Verdict) -> bool:
    """Say whether edits may land. To accept a verdict covers its findings, and no others."""
    if verdict.verdict != "needs-review":
        return verdict.verdict == "accepted"
    if isinstance(accept, bool):
        return accept
    shown = {(finding.rule, finding.message) for finding in accept.objections}
    return all((finding.rule, finding.message) in shown for finding in verdict.objections)


def _judge(writer: ChatWriter, workspace: ChatWorkspace) -> tuple[Snapshot, Verdict]:
    """Verify the stored files, which are those that the diff shows."""
    if workspace.release():
        writer.tell_model(notes.RESTARTED)
    start, snapshot = writer.state.start, writer.state.snapshot
    if snapshot is None or snapshot.tree == workspace.mirror.tree(start).id:
        raise ConflictError("There are no edits. Ask for a change first.")
    if snapshot.left_out:
        raise ConflictError(f"Some files could not be saved: {snapshot.left_out}\nAsk to have them removed.")
    feature = Feature(id=writer.chat.id, description=writer.chat.title)
    for skill in workspace.chosen_skills():
        feature = skill.applied_to(feature)
    evidence = workspace.verifier.examine(start, workspace.mirror.commit(snapshot, start), feature, writer.report)
    return snapshot, rules.judge(evidence)
