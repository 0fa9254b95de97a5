"""A chat's edits: the verdict on them, and their way to a branch."""

from fleet_rlm.chat.journal import Journal
from fleet_rlm.chat.workroom import Workroom
from fleet_rlm.domain.attempt import Snapshot
from fleet_rlm.domain.chat import Landing
from fleet_rlm.domain.errors import ConflictError
from fleet_rlm.domain.events import Judged
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.step import Reply
from fleet_rlm.domain.verdict import Verdict
from fleet_rlm.orchestrator.landing import backup_ref, commit_message
from fleet_rlm.runtime.agent.dialogue import RESPONSE
from fleet_rlm.runtime.prompts import chat as prompts
from fleet_rlm.runtime.prompts import notes
from fleet_rlm.verification import rules


def verify(journal: Journal, room: Workroom) -> Verdict:
    verdict = _judge(journal, room)[1]
    journal.write(Judged(verdict=verdict), news=(*journal.state.news, prompts.judged(verdict)))
    return verdict


def land(journal: Journal, room: Workroom, message: str, *, accept: bool) -> Landing:
    chat, start, repository = journal.chat, journal.state.start, room.mirror.repository
    ref = f"refs/heads/{chat.branch}"
    repository.identity()  # Without one, the user need not wait for the tests.
    snapshot, verdict = _judge(journal, room)
    if verdict.verdict != "accepted" and not (accept and verdict.verdict == "needs-review"):
        landing = Landing(verdict=verdict, branch=chat.branch)
        journal.write(landing, news=(*journal.state.news, prompts.judged(verdict)))
        return landing
    text = commit_message(chat.id, message or snapshot.message, _last_answer(journal.steps[-1].reply) or chat.title)
    tip = repository.find(ref)
    if tip and tip != start:
        # It is this very change if the process ended between moving the branch and saying so.
        tree = room.mirror.tree(room.mirror.commit(snapshot, start)).id
        if repository.git("log", "-1", "--no-show-signature", "--format=%T %P", tip, "--") != f"{tree} {start}":
            raise ConflictError(
                f"{chat.branch} was moved. Keep your own commits on another branch, and put it back with "
                f"`git branch -f {chat.branch} {start[:12]}`."
            )
        room.mirror.take(f"{(commit := tip)}\n^{start}".encode())
    else:
        commit = room.mirror.deliver(snapshot, start, text)
        repository.point(ref, commit, expected=tip or "")
    repository.point(backup_ref(chat.id), commit)
    room.close()
    landing, news = Landing(verdict=verdict, branch=chat.branch, commit=commit), prompts.landed(chat.branch)
    journal.write(
        landing,
        start=commit,
        snapshot=None,
        environment=None,
        news=(*(it for it in journal.state.news if it != notes.RESTARTED), news),
    )
    return landing


def _last_answer(reply: Reply) -> str:
    submitted = (str(it.args.get(RESPONSE, "")) for it in reply.calls if it.name == "submit")
    return next(submitted, "" if reply.calls else reply.text).partition("\n\n")[0]


def _judge(journal: Journal, room: Workroom) -> tuple[Snapshot, Verdict]:
    """Of the stored files, which are those that the diff shows."""
    if room.make_way():
        journal.tell_model(notes.RESTARTED)
    start, snapshot = journal.state.start, journal.state.snapshot
    if snapshot is None or snapshot.tree == room.mirror.tree(start).id:
        raise ConflictError("There are no edits. Ask for a change first.")
    if snapshot.left_out:
        raise ConflictError(f"Some files could not be saved: {snapshot.left_out}\nAsk to have them removed.")
    feature = Feature(id=journal.chat.id, description=journal.chat.title)
    for skill in filter(None, map(room.skills.find, journal.state.skills)):
        feature = skill.applied_to(feature)
    evidence = room.verifier.examine(start, room.mirror.commit(snapshot, start), feature, journal.report)
    return snapshot, rules.judge(evidence)
