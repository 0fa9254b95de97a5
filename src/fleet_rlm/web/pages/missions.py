"""The pages of a mission, of its whole change, and of each of its features."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import Query, Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import FeatureStatus
from fleet_rlm.domain.views import Diff
from fleet_rlm.serving import requests
from fleet_rlm.web import activity, graph, standing, timeline
from fleet_rlm.web.pages.settings import other_model
from fleet_rlm.web.rendering import PageNumber, page, paged

routes = router("pages")
ROWS = 25


class Resume(requests.Resume):
    new_model: bool = False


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
    statuses = standing.statuses(view.mission)
    wanted = [
        state
        for state in states.values()
        if status in (None, statuses[state.id]) and word in f"{state.id}\n{view.specs[state.id].description}".casefold()
    ]
    if len(states) > ROWS:  # What is going on comes first, or it would be pages away.
        wanted.sort(key=lambda state: state.status not in ("waiting", "running", "failed"))
    features = paged(wanted, number, ROWS)
    return page(
        "mission",
        standing=standing.of(server.store, view.mission),
        statuses=statuses,
        histories=standing.histories(server.store, id, features.rows),
        other_model=other_model(view.mission, server.fleet.settings()),
        view=view,
        mission=view.mission,
        states=states,
        tally=Counter(statuses[name] for name in states),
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
    report = server.fleet.report(id)
    return page("result", mission=shown, standing=standing.of(server.store, shown), report=report, diff=diff)


@routes.post("/do/missions/{id}/resume")
def resume(id: requests.Id, body: Resume, server: ServerDep) -> None:
    server.resume(id, body.limits, new_model=body.new_model)


@routes.get("/missions/{id}/features/{name:path}")
def feature(id: str, name: str, server: ServerDep) -> Response:
    dossier = server.fleet.dossier(id, name := name.strip())
    review = next((review for review in dossier.mission.reviews if review.id == name), None)
    return page(
        "feature",
        dossier=dossier,
        mission=dossier.mission,
        standing=standing.of(server.store, dossier.mission),
        status=standing.statuses(dossier.mission)[name],
        history=standing.histories(server.store, id, [dossier.state]).get(name),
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
