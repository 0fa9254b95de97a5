"""Decides what is installed for a tree, and what is taken from the user's checkout as it is."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fleet_rlm.formats.manifest import MANIFEST, parse_commands, parse_services
from fleet_rlm.workspace.inference.folder import Folder
from fleet_rlm.workspace.inference.project import JAVASCRIPT, PYTHON, Project, named_gates
from fleet_rlm.workspace.inference.shell import in_folder
from fleet_rlm.workspace.inference.steps import PACKAGE_MANAGERS, follow
from fleet_rlm.workspace.inference.survey import Survey, survey, used_by
from fleet_rlm.workspace.install_inputs import dependency_digest, joined_install
from fleet_rlm.workspace.setup import plan
from fleet_rlm.workspace.setup.plan import InstallTask
from fleet_rlm.workspace.tree import Tree

INIT_SCRIPT = ".factory/init.sh"


@dataclass(frozen=True)
class Install:
    tasks: tuple[InstallTask, ...]
    script: str
    """What the tasks run, as one shell script."""
    shown: str
    digest: str
    """The hash of the dependency files that it reads."""
    own: tuple[str, ...] = ()
    """The folders of the checkout's own environment that serve the other projects."""


@dataclass(frozen=True)
class Setup:
    """What one tree needs, under the base's manifest."""

    tree: Tree
    base_config: Tree
    checkout_has: Callable[[str], bool]
    """Whether the user's checkout has an environment at a place such as `web/node_modules`."""

    @cached_property
    def root(self) -> Folder:
        return Folder(self.tree)

    @cached_property
    def digest(self) -> str:
        return dependency_digest(self.tree)

    @cached_property
    def survey(self) -> Survey:
        return survey(self.tree)

    @cached_property
    def declared_gates(self) -> list[str]:
        commands = parse_commands(self.base_config.text(MANIFEST))
        return [commands[key] for _, key in named_gates(commands)]

    @cached_property
    def _declared_install(self) -> str:
        return parse_commands(self.base_config.text(MANIFEST)).get("install", "")

    @cached_property
    def _declared_script(self) -> str:
        return self._declared_install or self.base_config.text(INIT_SCRIPT)

    @cached_property
    def _declared_commands(self) -> list[str]:
        services = parse_services(self.base_config.text(MANIFEST)).values()
        return [*self.declared_gates, *(service.start for service in services)]

    @cached_property
    def _used(self) -> list[Project]:
        """The projects that the gates need."""
        if not self.declared_gates:
            return [project for project in self.survey.projects if not project.obstacle]
        return used_by(self._declared_commands, [*self.survey.projects, *self.survey.spare], self.root)

    @cached_property
    def lacking(self) -> list[Project]:
        """The projects that the gates need, and for which the checkout has no environment."""
        return [project for project in self._used if self._lacks_environment(project)]

    def _lacks_environment(self, project: Project) -> bool:
        if project.language == JAVASCRIPT:
            place = self.root.at(project.folder).locate("node_modules")
            needs_manager = not any(" npm " in f" {command}" for command in project.installs)
            return (project.has_dependencies or needs_manager) and not self.checkout_has(place)
        if project.language != PYTHON or not project.installs:
            return False
        places = [self.root.at(project.folder).locate(".venv")]
        has_root_project = any(other.language == PYTHON and not other.folder for other in self.survey.projects)
        places += [".venv", "venv"] if not (project.folder and has_root_project) else []
        return not any(map(self.checkout_has, places))

    def declared(self) -> Install | None:
        """Return the repository's own install: the manifest's command, or else its init script."""
        command = shown = script = self._declared_script
        if not self._declared_install:
            if INIT_SCRIPT not in self.base_config:
                return None
            # The script is written anew, since the commit that is being installed may have changed it.
            write = f"mkdir -p .factory; rm -f {INIT_SCRIPT}; printf %s {shlex.quote(script)} > {INIT_SCRIPT}"
            command, shown = f"{write}; bash {INIT_SCRIPT}", INIT_SCRIPT
        return Install((self.task_for(command, script, *self._declared_commands),), script, shown, self.digest)

    def task_for(self, command: str, *later: str) -> InstallTask:
        """Return a task that runs a command with the projects' interpreters, and the tools that it or `later` needs."""
        projects = [project for project in self.survey.projects if not project.obstacle]
        projects += [project for project in self._used if project not in projects]
        return plan.declared_task(command, projects, self.root, later)

    def inferred(self, *, beside_checkout: bool) -> Install | None:
        """Return the inferred install for every project, or only for those that the checkout has no environment for."""
        projects = list(self._used)
        if self.declared_gates:  # A gate may reach a project in ways that we cannot follow.
            others = [project for project in self.survey.projects if project not in projects and not project.obstacle]
            projects += [project for project in others if project.has_dependencies or project.language != PYTHON]
            if not any(step.program == "pytest" for gate in self.declared_gates for step in follow(gate, self.root)):
                projects = [project for project in projects if project.has_dependencies or project.language != PYTHON]
        if beside_checkout:
            lacking = [project for project in projects if project in self.lacking]
            compiled = [project for project in projects if project.language not in (PYTHON, JAVASCRIPT)]
            projects = [project for project in projects if project in lacking + compiled] if lacking else []
        workflows = self.survey.workflows
        tasks = [plan.inferred_task(project, self.root, workflows, self._gates_of(project)) for project in projects]
        if not any(tasks):
            return None
        script = joined_install(projects) or "true"
        own = self._own_places(projects) if beside_checkout else ()
        has_javascript = any(project.language == JAVASCRIPT for project in projects)
        digest = dependency_digest(self.tree, with_javascript=has_javascript)
        return Install(tuple(filter(None, tasks)), script, script, digest, own)

    def _gates_of(self, project: Project) -> list[str]:
        commands = self._declared_commands or [gate.command for gate in self.survey.gates]
        return [command for command in commands if used_by([command], [project], self.root)]

    def _own_places(self, installed: Sequence[Project]) -> tuple[str, ...]:
        others = [project for project in (*self.survey.projects, *self.survey.spare) if project not in installed]
        names = {PYTHON: (".venv", "venv"), JAVASCRIPT: ("node_modules",)}
        places = [self.root.at(other.folder).locate(name) for other in others for name in names.get(other.language, ())]
        return tuple(filter(self.checkout_has, dict.fromkeys([*places, ".venv", "venv"])))

    @cached_property
    def build_for_gates(self) -> str:
        """The build that a manifest's tests need and do not run. An inferred gate has it in its command."""
        return self._unless_in_gate([project.build for project in self._used if project.build])

    @cached_property
    def build_for_own_environment(self) -> str:
        """The build that the tests need where the manifest's install, which may be what builds, does not run."""
        steps = follow(self._declared_script, self.root)
        calls = [step for step in steps if step.program in PACKAGE_MANAGERS and step.is_followed]
        commands = [in_folder(step.folder.path, step.text) for step in calls if "build" in step.call[1:]]
        return self.build_for_gates or self._unless_in_gate(commands[:1])

    def _unless_in_gate(self, commands: Sequence[str]) -> str:
        if not self.declared_gates:
            return ""
        return " && ".join(f"({command})" for command in commands if not self.leads_to(self.declared_gates[0], command))

    def leads_to(self, script: str, command: str) -> bool:
        """Return whether a script does all that a command does."""
        done = {(step.folder, step.call) for step in follow(script, self.root)}
        return all(step.is_followed or (step.folder, step.call) in done for step in follow(command, self.root))
