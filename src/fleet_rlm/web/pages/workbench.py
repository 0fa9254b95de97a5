"""The first page."""

from collections import Counter

from fastapi import Response

from fleet_rlm.api.routing import AfterId, ServerDep, router
from fleet_rlm.web.pages import projects
from fleet_rlm.web.pages.plans import PlansDep
from fleet_rlm.web.pages.settings import model_of
from fleet_rlm.web.rendering import page, url

routes = router("pages")
MISSIONS, CHATS = 15, 10


@routes.get("/")
def workbench(server: ServerDep, plans: PlansDep, after: AfterId = None, chats_after: AfterId = None) -> Response:
    missions = server.fleet.missions(limit=MISSIONS + 1, after=after)
    chats = server.fleet.chats.page(limit=CHATS + 1, after=chats_after)
    settings = server.fleet.settings()
    return page(
        "workbench",
        missions=[(mission, Counter(state.status for state in mission.features)) for mission in missions[:MISSIONS]],
        older_missions=len(missions) > MISSIONS and url(after=missions[MISSIONS - 1].id),
        chats=chats[:CHATS],
        older_chats=len(chats) > CHATS and url(chats_after=chats[CHATS - 1].id),
        is_first=not (after or chats_after),
        plans=[(plan, plans.is_planning(plan.id)) for plan in plans.waiting()],
        projects=list(projects.recent(server)),
        repositories=server.checkouts(),
        root=server.root,
        model=model_of(settings),
        settings=settings,
    )


@routes.post("/do/demo")
def run_demo(server: ServerDep) -> dict[str, str]:
    return {"go": url("missions", server.fleet.demo(wait=False).id)}
