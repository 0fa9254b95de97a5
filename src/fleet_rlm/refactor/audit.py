"""A project's rounds as one HTML page, which loads nothing and runs no script."""

from collections.abc import Iterable, Sequence
from html import escape

from fleet_rlm.domain.refactoring import Delta, ProjectState, RefactorPlan, Run
from fleet_rlm.domain.text import count, printable
from fleet_rlm.refactor.tiers import NAMES

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --soft: #8881;
  --dim: #767676; --ok: #1a7f37; --bad: #cf222e; --ink: #2563eb }
@media (prefers-color-scheme: dark) { :root { --dim: #a0a0a0; --ok: #4ac26b; --bad: #ff7b72; --ink: #79a8ff } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1, h3 { margin: 0 } h2 { margin-top: 2.5rem } p { margin: .4rem 0 } small, th { color: var(--dim); font-weight: 400 }
.tiles { display: flex; flex-wrap: wrap; gap: .75rem; margin: 1.5rem 0 } .tiles b { display: block; font-size: 1.6rem }
.tiles div { flex: 1 9rem; padding: .75rem 1rem; border-radius: .5rem; background: var(--soft) }
section { border: 1px solid var(--line); border-radius: .5rem; padding: 1rem; margin: 1rem 0 }
table { border-collapse: collapse; width: 100%; margin: .5rem 0 } td { white-space: pre-line }
th, td { text-align: left; vertical-align: top; padding: .3rem .75rem .3rem 0; border-top: 1px solid var(--line) }
th, td:not(:last-child) { overflow-wrap: normal } summary { cursor: pointer; color: var(--dim) }
.ok { color: var(--ok) } .bad { color: var(--bad) }
svg { width: 100% } text { font-size: 12px; fill: var(--dim) } line { stroke: var(--line) }
polyline { fill: none; stroke: var(--ink); stroke-width: 2 } circle { fill: var(--ink) } circle.bad { fill: var(--bad) }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TONES = {
    **dict.fromkeys(("PASS", "within", "kept"), "ok"),
    **dict.fromkeys(("FAIL", "PARTIAL", "outside", "reverted", "given up"), "bad"),
}


def page(name: str, plan: RefactorPlan, runs: Sequence[Run], state: ProjectState) -> str:
    old, new = state.original, state.current
    tiles = {
        f"{1 - new.lines / (old.lines or 1):.1%}": "fewer lines",
        f"{old.lines:,} → {new.lines:,} ": "lines of Python",
        f"{old.files:,} → {new.files:,}": "files",
        count(len(runs), "round"): f"{sum(run.fate == 'reverted' for run in runs)} reverted",
    }
    source = "measured on the original code" if plan.paper.source == "measured" else "given by the user"
    targets = ", ".join(f"{name} {value:g}" for name, value in plan.paper.benchmarks.items())
    modules = [
        (path, module.classification, module.status, " ".join([module.reason, *module.findings]))
        for path, module in plan.modules.items()
    ]
    alike = [(", ".join(group),) for group in plan.analysis.duplicate_groups]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Refactoring audit: {_text(name)}</title><style>{_STYLE}</style>
<main><h1>Refactoring audit: {_text(name)}</h1>
<p><small>From commit {plan.repo.commit[:12]}. Targets, {source}: {_text(targets)}.</small></p>
<div class="tiles">{"".join(f"<div><b>{figure}</b>{what}</div>" for figure, what in tiles.items())}</div>
<h2>Lines of Python after each round</h2>{_plot(old.lines, runs)}
<h2>Rounds</h2>{"".join(map(_round, runs)) or "<p>None has run yet.</p>"}
<h2>The code</h2>{_folded(count(len(modules), "module"), _table(("Path", "Class", "Status", "Reason"), modules))}
{_folded(f"{count(len(alike), 'group')} of near duplicates", _table(("Functions",), alike))}</main></html>
"""


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _toned(value: object, tag: str) -> str:
    tone = _TONES.get(str(value)) if value != "kept" or tag != "td" else None
    return f"""<{tag}{f' class="{tone}"' if tone else ""}>{_text(value)}</{tag}>"""


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join(f"<tr>{''.join(_toned(cell, 'td') for cell in row)}</tr>" for row in rows)
    return body and f"<table><tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr>{body}</table>"


def _folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>{body}</details>"


def _round(run: Run) -> str:
    steps, edited = run.steps, run.steps.refactor
    tiers = steps.verify.tiers if steps.verify else ()
    lists = (edited.files_deleted, edited.files_changed, edited.files_added) if edited else ((), (), ())
    files = [(path, how) for how, paths in zip(("deleted", "changed", "added"), lists, strict=True) for path in paths]
    results = [
        (f"{tier.tier} {NAMES[tier.tier % 5]}".replace(" ", "\xa0"), tier.result, "\n".join(tier.notes))
        for tier in tiers
    ]
    deltas = [_delta(tier.tier, delta) for tier in tiers for delta in tier.deltas]
    about = [f"Phase {steps.plan_round.phase}", steps.plan_round.kind]
    about += [_text(path) for path in steps.plan_round.targets if len(steps.plan_round.targets) == 1]
    about += [f"commit {steps.commit_or_revert.commit_hash[:12]}"] if steps.commit_or_revert else []
    about += [f"investigated {count(len(steps.ad_hoc), 'time')}"] if steps.ad_hoc else []
    parts = [
        f"<h3>Round {run.round}: {_toned(run.fate, 'span')}</h3><p><small>{' · '.join(about)}</small></p>",
        f"<p>{_text(edited.summary if edited else ', '.join(steps.plan_round.targets[:20]))}</p>",
        _table(("Tier", "Result", "Notes"), results),
        _table(("Metric", "Tier", "Value", "Target", "Change", "Allowed", "Tolerance"), deltas),
        _folded(count(len(files), "file"), _table(("Path", "Change"), files)),
    ]
    return f"<section>{''.join(parts)}</section>"


def _delta(tier: int, delta: Delta) -> list[object]:
    value, target = ("missing" if number is None else f"{number:g}" for number in (delta.value, delta.target))
    change = "" if delta.value is None or delta.target is None else f"{delta.value - delta.target:+.3g}"
    return [delta.name, tier, value, target, change, f"±{delta.allowed:.3g}", "within" if delta.ok else "outside"]


def _plot(original: int, runs: Sequence[Run]) -> str:
    """Draws the number of lines after each finished round, as SVG."""
    points = [(0, original, False)]
    points += [(run.round, run.steps.finalize.lines, bool(run.error)) for run in runs if run.steps.finalize]
    top, last = max(lines for _, lines, _ in points) or 1, points[-1][0] or 1
    places = [(round(70 + 700 * number / last), round(200 - 180 * lines / top)) for number, lines, _ in points]
    parts = [
        f'<line x1="70" x2="770" y1="{y}" y2="{y}"/>'
        f'<text x="58" y="{y + 4}" text-anchor="end">{top * (200 - y) // 180:,}</text>'
        for y in (20, 110, 200)
    ]
    parts.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in places)}"/>')
    for at, ((number, lines, failed), (x, y)) in enumerate(zip(points, places, strict=True)):
        tone, aside = (' class="bad"', ", round undone") if failed else ("", "")
        parts.append(f'<circle cx="{x}" cy="{y}" r="4"{tone}><title>{lines:,} lines{aside}</title></circle>')
        if at % (len(points) // 20 + 1) == 0:
            parts.append(f'<text x="{x}" y="222" text-anchor="middle">{number or "start"}</text>')
    label = f"From {original:,} to {points[-1][1]:,} lines"
    has_failures = any(failed for _, _, failed in points)
    legend = "<p><small>A red point is a round that was undone.</small></p>" if has_failures else ""
    return f'<svg viewBox="0 0 790 230" role="img" aria-label="{label}">{"".join(parts)}</svg>{legend}'
