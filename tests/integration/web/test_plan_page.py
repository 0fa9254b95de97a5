"""A plan's page: its forms, and what it keeps. The replies are model-written."""

from playwright.sync_api import expect
from support.model import Fail, call, held, submit
from support.waiting import until

from fleet_rlm import Fleet

FEATURES = [
    {"id": "a", "description": "Add a.", "expectedBehavior": ["Two\nlines"], "owner": "me"},
    {"id": "b", "description": "Add b.", "fulfills": ["VAL-B-001"]},
    {"id": "c", "description": "Add c."},
]


def test_a_plan_is_edited_with_forms_and_nothing_typed_is_lost(model, person):
    page, model.mind = person.page, lambda _: held()
    person.upload_plan(FEATURES)
    person.sees("no validation-contract.md has any")
    person.sees("There is no estimate of the cost yet")
    person.type("Name, for", "m")
    person.type("Budget in tokens", "90000")
    person.unfold("Edit a")
    person.type("Description", "Add a, edited.", "#edit-feature-a")
    person.type("Expected", "Two\nlines\nMore", "#edit-feature-a")
    person.unfold("Add an assertion")
    for label, text in {"Id": "nonsense", "Title": "b imports", "What the tester does": "Import b."}.items():
        person.type(label, text, "#add-assertion")
    person.press("Add the assertion")
    person.sees("Write it like VAL-AREA-001", "#add-assertion")
    person.looks_over("plan-forms")
    person.type("Id", "VAL-B-001", "#add-assertion")
    person.press("Add the assertion")
    person.sees("Import b.", "#assertion-VAL-B-001 .prose")
    person.does_not_see("no validation-contract.md has any")
    page.reload()
    expect(page.get_by_label("Name, for")).to_have_value("m")
    expect(page.get_by_label("Budget in tokens")).to_have_value("90000")
    person.press("Start the mission")
    person.sees("not saved", "#start")
    person.press("Save the feature", "#edit-feature-a")
    person.sees("Add a, edited.", "#feature-a .prose")
    person.does_not_see("not saved")

    person.unfold("Edit the brief")
    person.type("The brief, in Markdown", "# Aim\n\nBe brief.\n\n## b\n\nAll about b.")
    person.press("Save the brief")
    person.sees("All about b.", "#brief .prose")
    person.unfold("Edit VAL-B-001")
    person.type("Title", "b can be imported", "#assertion-VAL-B-001")
    person.press("Save the assertion")
    person.sees("b can be imported", "#assertion-VAL-B-001 h3")
    person.unfold("Add a feature")
    for label, text in {"Id": "d", "Description": "Add d.", "After": "nothing"}.items():
        person.type(label, text, "#add-feature")
    person.press("Add the feature")
    person.sees("'nothing', which is not in the plan", "#add-feature")
    person.type("After", "c", "#add-feature")
    person.press("Add the feature")
    person.sees("4 features to build")
    person.press("Remove b")
    person.press("Yes")
    person.sees("The plan has no assertions")
    person.does_not_see("All about b.", "#brief .prose")

    person.type("Budget in dollars", "0")
    person.press("Start the mission")
    person.sees("“Budget in dollars” should be greater than 0", "#start")
    person.type("Budget in dollars", "")
    person.press("Start the mission")
    person.sees("of 90,000")
    view = Fleet().overview("m")
    assert view.depends_on == {"a": (), "c": ("a",), "d": ("c",)} and "Be brief." in view.brief
    edited = view.specs["a"]
    assert (edited.description, edited.owner) == ("Add a, edited.", "me")
    assert edited.expected_behavior == ("Two\nlines", "More")


def test_a_name_that_is_in_use_is_refused_and_the_plan_stays(model, person):
    model.mind = lambda _: held()
    for is_first in (True, False):
        person.upload_plan(FEATURES[:1])
        person.type("Name, for", "m")
        person.press("Start the mission")
        if is_first:
            person.press("Cancel the mission")
            person.press("Yes")
            person.sees("cancelled", "h1")
    person.sees("The name m is in use", "#start")
    person.type("Name, for", "n")
    person.press("Start the mission")
    person.sees("n running", "h1")


def test_the_planner_changes_a_plan_and_one_that_fails_or_is_stopped_leaves_it(model, person):
    spec = {"id": "z", "description": "Add z.", "skillName": "backend-worker", "milestone": "one", "dependsOn": []}
    spec |= {"kind": "feature", "fulfills": ["VAL-Z-001"]}
    revised = call("submit", mission="# Add z", contract=[{"id": "VAL-Z-001", "title": "z imports"}], features=[spec])
    model.play(Fail(401), held(), revised, submit())
    person.upload_plan(FEATURES)
    person.type("Tell the planner", "Only z, please.")
    person.press("Change the plan")
    person.sees("The plan is as it was", "#problem")
    person.press("Change the plan")
    until(lambda: len(model.seen) == 2)
    person.sees("Only z, please.", "#goal")
    person.press("Keep the plan as it was")
    person.sees("3 features to build")
    person.does_not_see("did not finish")
    person.press("Change the plan")
    person.sees("z imports", "#contract")
    assert "Only z, please." in model.seen[2].assignment and "Add c." in model.seen[2].assignment
    expect(person.page.get_by_label("Tell the planner")).to_be_empty()


def test_an_uploaded_task_list_says_that_its_spec_stayed_behind(model, person, repo):
    (folder := repo.path / "specs/sums").mkdir(parents=True)
    (folder / "tasks.md").write_text("- [ ] 1. Read rows\n- [ ] 2. Sum rows\n")
    (folder / "requirements.md").write_text("Halves go up.")
    person.open()
    person.page.get_by_label("A plan file").check()
    person.page.get_by_label("A features.json").set_input_files(folder / "tasks.md")
    person.press("Read the plan")
    person.sees("without the spec beside it")
    person.follow("Workbench")
    person.type("Or the path", f"{repo.path.name}/specs/sums")
    person.press("Read the plan")
    person.sees("Halves go up.", "#brief")
    person.does_not_see("without the spec beside it")
