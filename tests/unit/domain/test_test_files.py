"""What each question about a test file answers for a path."""

import pytest

from fleet_rlm.domain import test_files

QUESTIONS = {
    "material": test_files.is_test_material,
    "module": test_files.is_test_module,
    "pytest": lambda path: test_files.is_collected(path, "python"),
    "jest": lambda path: test_files.is_collected(path, "javascript"),
    "go": lambda path: test_files.is_collected(path, "go"),
    "holds": test_files.may_hold_python_tests,
    "serves": test_files.serves_python_tests,
}
ANSWERED_WITH_YES = {
    "tests/test_add.py": "material module pytest holds serves",
    "pkg/add_test.py": "material module pytest holds serves",
    "app/tests.py": "material module holds serves",
    "app/add_tests.py": "material holds serves",
    "tests/helpers.py": "material holds serves",
    "tests/data/input.json": "material serves",
    "vendor/lib/test_lib.py": "material pytest holds serves",
    "conftest.py": "serves",
    "pkg/testing/client.py": "serves",
    "pkg/testimonials.py": "serves",
    "src/add.test.ts": "material module jest",
    "src/add.spec.jsx": "material module jest",
    "src/__tests__/add.js": "material module jest",
    "test/add.mjs": "material module jest serves",
    "test/fixtures/input.js": "material jest serves",
    "spec/add.js": "material module",
    "cypress/login.cy.ts": "module",
    "src/__snapshots__/add.snap": "material",
    "add_test.go": "material module go",
    "testdata/input.go": "material",
    "tests/add.rs": "material module serves",
    "spec/add_spec.rb": "material",
    "src/lib.rs": "",
    "pkg/latest.py": "",
    "contest/entry.js": "",
    "spec/openapi.yaml": "",
}


@pytest.mark.parametrize(("path", "expected"), ANSWERED_WITH_YES.items())
def test_each_question_has_its_own_answer(path, expected):
    assert [name for name, question in QUESTIONS.items() if question(path)] == expected.split()
