"""The pages of a mission, of its whole change, and of each of its features."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import Query, Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.mission import FeatureStatus
from fleet_rlm.domain.views import Diff
from fleet_rlm.serving import requests
from fleet_rlm.web import activity, delivery, graph, statuses, timeline
from fleet_rlm.web.feature_form import FeatureForm
from fleet_rlm.web.pages.settings import other_model
from fleet_rlm.web.rendering import PageNumber, page, paged

routes = router("pages")
ROWS = 25


class Resume(requests.Resume):
    new_model: bool = False


class Acceptance(requests.Request):
    question: requests.Name


@routes.get("/missions/{id}")
def mission(
    id: str,
    server: ServerDep,
    status: FeatureStatus | Literal["skipped"] | None = None,
    find: Annotated[str, Query(max_length=200)] = "",
    number: PageNumber = 1,
) -> Response:
    view, word = server.fleet.overview(id), find.strip().casefold()
    states = {state.id: state for state in view.mission.features}
    wanted = [
        state
        for state in states.values()
        if status in (None, statuses.status_of(state))
        and word in f"{state.id}\n{view.specs[state.id].description}".casefold()
    ]
    if len(states) > ROWS:  # What is going on comes first, or it would be pages away.
        wanted.sort(key=lambda state: state.status not in ("waiting", "running", "failed"))
    features = paged(wanted, number, ROWS)
    return page(
        "mission",
        waiting=statuses.waiting(server.store, view.mission),
        delivery=delivery.of(server, view.mission),
        histories=statuses.histories(server.store, id, features.rows),
        other_model=other_model(view.mission, server.fleet.settings()),
        view=view,
        mission=view.mission,
        states=states,
        tally=Counter(map(statuses.status_of, states.values())),
        graph=graph.lay_out({name: view.depends_on[name] for name in states}),
        timeline=timeline.lay_out(view.stints),
        features=features,
        last_calls={event.feature: event.data for event in view.events if event.data.kind in ("tool_call", "check")},
        status=status,
        find=find,
    )


@routes.get("/missions/{id}/result")
def result(id: str, server: ServerDep) -> Response:
    shown, diff = server.fleet.mission(id), diff_or_reason(lambda: server.fleet.diff(id))
    findings = (found for state in shown.features if state.commit and state.verdict for found in state.verdict.findings)
    return page(
        "result",
        mission=shown,
        delivery=delivery.of(server, shown),
        report=server.fleet.report(id),
        diff=diff,
        line_notes=[found for found in findings if found.severity == "note" and found.evidence],  # They quote a line.
    )


@routes.post("/do/missions/{id}/resume")
def resume(id: requests.Id, body: Resume, server: ServerDep) -> None:
    server.resume(id, body.limits, new_model=body.new_model)


@routes.post("/do/missions/{id}/accept")
def accept(id: requests.Id, body: Acceptance, server: ServerDep) -> None:
    server.change(id, lambda fleet: fleet.answer(id, "", question=body.question, accept=True))


@routes.post("/do/missions/{id}/add")
def add_feature(id: requests.Id, body: FeatureForm, server: ServerDep) -> None:
    new = body.applied_to(None)
    if new.id in server.fleet.overview(id).specs:
        raise ConflictError(f"The mission already has {new.id}. Choose another id, or reword that one on its page.")
    server.change(id, lambda fleet: fleet.amend(id, [new]))


@routes.post("/do/missions/{id}/reword")
def reword_feature(id: requests.Id, body: FeatureForm, server: ServerDep) -> None:
    dossier = server.fleet.dossier(id, body.id or "")
    new = body.applied_to(dossier.spec.replace(status=None, depends_on=dossier.depends_on))
    server.change(id, lambda fleet: fleet.amend(id, [new]))


@routes.get("/missions/{id}/features/{name:path}")
def feature(id: str, name: str, server: ServerDep) -> Response:
    dossier = server.fleet.dossier(id, name := name.strip())
    review = next((review for review in dossier.mission.reviews if review.id == name), None)
    return page(
        "feature",
        dossier=dossier,
        mission=dossier.mission,
        waiting=statuses.waiting(server.store, dossier.mission),
        history=statuses.histories(server.store, id, [dossier.state]).get(name),
        decisions=[said for said in dossier.mission.decisions if name in said.features or not said.features],
        review=review,
        submissions=activity.submissions(dossier),
        steps=activity.entries([(event.id, event.data) for event in dossier.events]),
        diff=None if review else diff_or_reason(lambda: server.fleet.diff(id, name)),
    )


def diff_or_reason(read: Callable[[], Diff]) -> Diff | str:
    """Return a diff, or why there is none. The rest of a page needs no repository."""
    try:
        return read()
    except FleetError as error:
        return str(error)
