"""The pages of a mission, of its whole change, and of each of its features."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated

from fastapi import Query, Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import FeatureStatus
from fleet_rlm.domain.views import Diff
from fleet_rlm.web import activity, graph, timeline
from fleet_rlm.web.rendering import PageNumber, page, paged

routes = router("pages")
ROWS = 25


@routes.get("/missions/{id}")
def mission(
    id: str,
    server: ServerDep,
    status: FeatureStatus | None = None,
    find: Annotated[str, Query(max_length=200)] = "",
    number: PageNumber = 1,
) -> Response:
    view, word = server.fleet.overview(id), find.strip().casefold()
    states = {state.id: state for state in view.mission.features}
    wanted = [
        state
        for state in states.values()
        if status in (None, state.status) and word in f"{state.id}\n{view.specs[state.id].description}".casefold()
    ]
    if len(states) > ROWS:  # What is going on comes first, or it would be pages away.
        wanted.sort(key=lambda state: state.status not in ("waiting", "running", "failed"))
    return page(
        "mission",
        view=view,
        mission=view.mission,
        states=states,
        tally=Counter(state.status for state in states.values()),
        graph=graph.lay_out({name: view.depends_on[name] for name in states}),
        timeline=timeline.lay_out(view.stints),
        features=paged(wanted, number, ROWS),
        last_calls={event.feature: event.data for event in view.events if event.data.kind in ("tool_call", "check")},
        status=status,
        find=find,
    )


@routes.get("/missions/{id}/result")
def result(id: str, server: ServerDep) -> Response:
    fleet, diff = server.fleet, diff_or_reason(lambda: server.fleet.diff(id))
    return page("result", mission=fleet.mission(id), report=fleet.report(id), diff=diff)


@routes.get("/missions/{id}/features/{name:path}")
def feature(id: str, name: str, server: ServerDep) -> Response:
    dossier = server.fleet.dossier(id, name := name.strip())
    review = next((review for review in dossier.mission.reviews if review.id == name), None)
    return page(
        "feature",
        dossier=dossier,
        mission=dossier.mission,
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
