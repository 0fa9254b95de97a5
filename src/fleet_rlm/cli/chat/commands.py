"""The commands that begin with a slash. The first line of each one's docstring is its help."""

import difflib
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from rich.syntax import Syntax
from rich.text import Text

from fleet_rlm.chat.conversation import Conversation
from fleet_rlm.chat.tools import resume_if_waiting
from fleet_rlm.cli.chat.screen import Screen
from fleet_rlm.cli.display import summary
from fleet_rlm.cli.display.terminal import plain, print_hanging, used_text
from fleet_rlm.cli.handlers.plan import names_a_file
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line, printable
from fleet_rlm.fleet import Fleet

KEYS = "Enter sends. Alt-Enter, or a backslash and Enter, begins a new line. Ctrl-C stops a turn, and Ctrl-D leaves."


@dataclass
class Commands:
    """A method for each command. It returns False if it did not do what was asked."""

    fleet: Fleet
    conversation: Conversation
    screen: Screen

    def run(self, line: str) -> bool:
        name, *rest = line[1:].split(maxsplit=1)
        if name not in NAMES:
            guess = "".join(f" Did you mean /{close}?" for close in difflib.get_close_matches(name, NAMES, n=1))
            raise FleetError(f"There is no /{name}.{guess} /help lists the commands.")
        command: Callable[[str], bool | None] = getattr(self, name)
        return command("".join(rest).strip()) is not False

    def diff(self, _: str) -> None:
        """: the edits that have not landed"""
        diff, out = self.fleet.chats.diff(self.conversation.id), self.screen.out
        text = printable(diff.patch).rstrip("\n") or "There are no edits."
        out.print(Syntax(text, "diff", theme="ansi_dark", word_wrap=True) if out.is_terminal else Text(text))
        if diff.truncated:
            self.screen.note("The rest is cut, after 2 MB.")

    def verify(self, _: str) -> bool:
        """: run the verifier on them; the agent is told the verdict"""
        with self.screen.working():
            return self.conversation.verify().verdict == "accepted"

    def land(self, text: str) -> bool:
        """[--accept] [MESSAGE]: verify them and commit them to a branch; --accept takes needs-review too"""
        accept = text.split()[:1] == ["--accept"]
        message = text.removeprefix("--accept").strip() if accept else text
        if message.startswith("-") or "--accept" in message.split():
            raise FleetError("Nothing landed. Write it as /land [--accept] [MESSAGE].")
        with self.screen.working():
            landing = self.conversation.land(message, accept=accept)
        if landing.commit:
            merge = f"git -C {shlex.quote(str(self.conversation.chat.repo))} merge {landing.branch}"
            self.screen.out.print(plain(f"Landed as {landing.commit[:7]}. Take it: {merge}"), soft_wrap=True)
        elif landing.verdict.verdict == "needs-review":
            self.screen.note("Nothing landed. If you have looked at /diff and it is as you want it: /land --accept")
        else:
            self.screen.note("Nothing landed. The agent has been told why, so you can ask it to mend that.")
        return bool(landing.commit)

    def skills(self, name: str) -> None:
        """[NAME]: list the skills, or have the agent follow one"""
        if name:
            self.conversation.use_skill(name)
            self.screen.out.print(plain(f"It follows {name} from your next message on."))
            return
        for skill in self.conversation.skills():
            print_hanging(
                self.screen.out, plain(f"{skill.name:<18}  ", "bold"), plain(one_line(skill.description, 200))
            )

    def model(self, name: str) -> None:
        """[PROVIDER/NAME]: show the model, or change it"""
        self.conversation.configure(model=name or None)
        self.screen.out.print(plain(f"The model is {self.conversation.model()}."))

    def cost(self, _: str) -> None:
        """: what this chat has used, without its missions"""
        self.screen.out.print(used_text(self.conversation.chat.usage))

    def missions(self, id: str) -> None:
        """[ID]: list the latest missions, or show one"""
        if id:
            summary.print_mission(self.screen.out, self.fleet.mission(id), self.fleet.base_status(id))
        else:
            summary.print_list(self.screen.out, self.fleet.missions(limit=10))

    def answer(self, text: str) -> None:
        """ID TEXT: answer a mission's first open question; to a review, accept or the reason to reject"""
        id, answer = _split(text, "your answer: /answer ID TEXT")
        first = next((question.id for question in self.fleet.mission(id).questions), None)
        resume_if_waiting(self.fleet, self.fleet.answer(id, answer, question=first))
        self.screen.out.print(plain(f"Mission {id} goes on."))

    def steer(self, text: str) -> None:
        """ID [--feature NAME] TEXT: send a message to a mission's workers, or to one feature's"""
        usage = "your message: /steer ID [--feature NAME] TEXT"
        (id, message), feature = _split(text, usage), None
        if message.split()[0] == "--feature":
            feature, message = _split(message.removeprefix("--feature"), usage)
        is_running = self.fleet.steer(id, message, feature=feature).status == "running"
        when = "at their next step" if is_running else "when it is resumed"
        self.screen.out.print(plain(f"The workers of mission {id} read it {when}."))

    def amend(self, text: str) -> None:
        """ID FILE or TEXT: add or reword a mission's features from a plan, or add one task"""
        id, change = _split(text, "a plan or a task: /amend ID FILE, or /amend ID TEXT")
        is_file = names_a_file(path := os.path.expanduser(change))  # noqa: PTH111
        resume_if_waiting(self.fleet, self.fleet.amend(id, path) if is_file else self.fleet.amend(id, task=change))
        summary.print_mission(self.screen.out, self.fleet.mission(id))

    def sync(self, text: str) -> None:
        """ID [REV]: bring a mission's branch up to date with the branch that it began on, or with REV"""
        if len(words := text.split()) not in (1, 2):
            raise FleetError("Give the mission's id: /sync ID [REV]")
        self.fleet.sync(words[0], onto="".join(words[1:]) or None, wait=False)
        self.screen.out.print(plain(f"Mission {words[0]} is catching up. See /missions {words[0]}"))

    def help(self, _: str) -> None:
        """: this list"""
        for name, (arguments, text) in command_help().items():
            print_hanging(self.screen.out, Text(f"{f'/{name} {arguments}':<33}", "bold"), Text(text))
        self.screen.out.print(f"\n{KEYS}", style="dim")

    def exit(self, _: str) -> None:
        """: leave"""
        raise EOFError


NAMES = tuple(name for name in vars(Commands) if not name.startswith("_") and name != "run")


def _split(text: str, usage: str) -> tuple[str, str]:
    """Return the first word and the rest."""
    if len(words := text.split(maxsplit=1)) != 2:
        raise FleetError(f"Give the mission's id and {usage}")
    return words[0], words[1]


def command_help() -> dict[str, tuple[str, str]]:
    """Return each command's arguments and help."""
    parts = {name: (getattr(Commands, name).__doc__ or "").partition(": ") for name in NAMES}
    return {name: (arguments, text) for name, (arguments, _, text) in parts.items()}
