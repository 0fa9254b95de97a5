"""The first page."""

from collections import Counter

from fastapi import Response

from fleet_rlm.api.routing import AfterId, TheDesk, router
from fleet_rlm.web import repositories
from fleet_rlm.web.pages import projects
from fleet_rlm.web.pages.plans import ThePlans
from fleet_rlm.web.pages.settings import model_of
from fleet_rlm.web.rendering import page, url

routes = router("pages")
MISSIONS, CHATS = 15, 10


@routes.get("/")
def workbench(scoped: TheDesk, plans: ThePlans, after: AfterId = None, chats_after: AfterId = None) -> Response:
    missions = scoped.fleet.missions(limit=MISSIONS + 1, after=after)
    chats = scoped.fleet.chats.page(limit=CHATS + 1, after=chats_after)
    waiting = plans.waiting()
    return page(
        "workbench",
        missions=[(it, Counter(state.status for state in it.features)) for it in missions[:MISSIONS]],
        older_missions=len(missions) > MISSIONS and url(after=missions[MISSIONS - 1].id),
        chats=chats[:CHATS],
        older_chats=len(chats) > CHATS and url(chats_after=chats[CHATS - 1].id),
        is_first=not (after or chats_after),
        plans=[(it, bool(plans.planning(it.id))) for it in waiting],
        projects=list(projects.listed(scoped)),
        repositories=repositories.under(scoped.root),
        root=scoped.root,
        model=model_of(scoped.fleet.settings()),
        concurrency=scoped.fleet.settings()["batch_concurrency"],
    )


@routes.post("/do/demo")
def run_demo(scoped: TheDesk) -> dict[str, str]:
    return {"go": url("missions", scoped.fleet.demo(wait=False).id)}
