"""A mission, its change as a whole, and each of its features."""

from collections import Counter
from typing import Annotated

from fastapi import Query, Response

from fleet_rlm.api.routing import ServerDep, router
from fleet_rlm.domain.diff import Diff
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import FeatureStatus
from fleet_rlm.serving.context import ServerContext
from fleet_rlm.web import activity, graph, timeline
from fleet_rlm.web.paging import PageNumber, paged
from fleet_rlm.web.rendering import page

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
    states = {it.id: it for it in view.mission.features}
    wanted = [
        it
        for it in states.values()
        if status in (None, it.status) and word in f"{it.id}\n{view.specs[it.id].description}".casefold()
    ]
    if len(states) > ROWS:  # What is going on comes first, or it would be pages away.
        wanted.sort(key=lambda it: it.status not in ("waiting", "running", "failed"))
    return page(
        "mission",
        view=view,
        mission=view.mission,
        states=states,
        tally=Counter(it.status for it in states.values()),
        graph=graph.lay_out({it: view.depends_on[it] for it in states}),
        lanes=timeline.lay_out(view.stints),
        features=paged(wanted, number, ROWS),
        doing={it.feature: it.data for it in view.events if it.data.kind in ("tool_call", "check")},
        status=status,
        find=find,
    )


@routes.get("/missions/{id}/result")
def result(id: str, server: ServerDep) -> Response:
    fleet = server.fleet
    return page("result", mission=fleet.mission(id), report=fleet.report(id), diff=_diff(server, id, None))


@routes.get("/missions/{id}/features/{name:path}")
def feature(id: str, name: str, server: ServerDep) -> Response:
    dossier = server.fleet.dossier(id, name := name.strip())
    review = next((it for it in dossier.mission.reviews if it.id == name), None)
    return page(
        "feature",
        dossier=dossier,
        mission=dossier.mission,
        review=review,
        submissions=activity.submissions(dossier),
        steps=activity.entries([(it.id, it.data) for it in dossier.events]),
        diff=None if review else _diff(server, id, name),
    )


def _diff(server: ServerContext, mission: str, feature: str | None) -> Diff | str:
    """Or why there is none. The rest of a page needs no repository."""
    try:
        return server.fleet.diff(mission, feature)
    except FleetError as error:
        return str(error)
