"""Finds the imports that a change adds to code, and that only a development dependency provides.

The tests pass with such an import, since they run with everything installed, and the product then fails for its users.
"""

import re
from functools import cache

from fleet_rlm.domain.test_files import serves_python_tests
from fleet_rlm.verification.change import Change
from fleet_rlm.verification.evidence import Location
from fleet_rlm.verification.roles import Roles
from fleet_rlm.verification.sources import imports, syntax
from fleet_rlm.workspace.inference import development_packages
from fleet_rlm.workspace.inference.folder import Folder

_TOOLING = re.compile(
    r"(^|/)(\.[^/]+|__\w+__|e2e|cypress|playwright|stories)/|^(scripts?|tools|docs?|bench(marks?)?|examples?)/"
    r"|(^|/)(setup|tasks|fabfile|hatch_build)\.py$|(^|/)(gulpfile|Gruntfile|\.\w+rc)\.\w+$"
    r"|\.(config|conf|stories|bench|cy|d)\.\w+$"
)
"""Files that developers run and users do not. Their paths count from their project's folder."""


def added(change: Change, roles: Roles) -> list[Location]:
    """Return each file's first import of each such package, unless the file had one before it was edited or renamed."""
    root, found = Folder(change.head), []
    only_for_development = cache(development_packages.only_for_development)
    paths = [path for path in change.paths if syntax.can_parse(path) and roles.is_code(path)]

    @cache
    def imported_before(path: str) -> set[str]:
        return {package for package, _ in imports.at_run_time(syntax.SourceFile(path, change.base.bytes(path)))}

    for path in paths:
        lines, is_python = change.added_lines.get(path), path.endswith(".py")
        project = development_packages.project_of(root, path) if lines else None
        if project is None or _TOOLING.search(project.relative(path)) or (is_python and serves_python_tests(path)):
            continue
        if not (names := only_for_development(project, is_python)):
            continue
        source = syntax.SourceFile(path, change.head.bytes(path))
        first_lines = dict(reversed(imports.at_run_time(source)))
        origins = [path] if path in change.base else [other for other in paths if other not in change.head]
        for package, line in first_lines.items():
            if package in names and not any(package in imported_before(origin) for origin in origins):
                found.append(Location(path, line, source.quote(line)))
    return sorted(set(found))
