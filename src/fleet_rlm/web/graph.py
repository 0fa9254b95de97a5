"""Lays out features so that each stands to the right of what it depends on, in bands that wrap as lines of text do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

MAX_LABELLED, MAX_EDGES = 48, 3000


class Grid(NamedTuple):
    width: int
    height: int
    gap_x: int
    gap_y: int
    rows: int
    columns: int


LABELLED, COMPACT = Grid(176, 50, 44, 14, 8, 5), Grid(12, 12, 10, 5, 16, 49)


@dataclass(frozen=True)
class Graph:
    grid: Grid
    places: dict[str, tuple[int, int]]
    edges: list[tuple[str, str, str]]
    """From, to, and the SVG path. An edge that follows from others is left out."""
    width: int
    height: int

    @property
    def is_labelled(self) -> bool:
        return self.grid is LABELLED

    @property
    def path(self) -> str:
        """All edges as one path, which a browser draws much faster. Each begins at its only capital M."""
        arrowhead = "m-5-4l5 4-5 4" if self.is_labelled else ""
        return "".join(path + arrowhead for _, _, path in self.edges)

    def nodes(self) -> Iterator[tuple[str, int, int, str]]:
        """Yield each node's id, its place and the numbers of its edges."""
        touching = defaultdict(list)
        for number, (start, end, _) in enumerate(self.edges):
            touching[start].append(str(number))
            touching[end].append(str(number))
        return ((id_, x, y, " ".join(touching[id_])) for id_, (x, y) in self.places.items())


def lay_out(needs: Mapping[str, Sequence[str]]) -> Graph:
    grid, direct = LABELLED if len(needs) <= MAX_LABELLED else COMPACT, _transitive_reduction(needs)
    columns = _columns(needs, direct, grid.rows)
    step_x, step_y, margin = grid.width + grid.gap_x, grid.height + grid.gap_y, grid.gap_x // 2 + 2
    places: dict[str, tuple[int, int]] = {}
    bottoms: dict[str, int] = {}
    top = grid.gap_y
    for first in range(0, len(columns), grid.columns):
        band = columns[first : first + grid.columns]
        tallest = max(map(len, band))
        for number, column in enumerate(band):
            for row, id_ in enumerate(column):
                places[id_] = margin + number * step_x, top + (2 * row + tallest - len(column)) * step_y // 2
                bottoms[id_] = top + tallest * step_y
        top += tallest * step_y + grid.gap_y

    def path(start: str, end: str) -> str:
        (x1, y1), (x2, y2), turn = places[start], places[end], grid.gap_x // 2
        x1, y1, y2 = x1 + grid.width, y1 + grid.height // 2, y2 + grid.height // 2
        if bottoms[start] != bottoms[end]:
            return f"M{x1} {y1}h{turn}V{bottoms[start]}H{x2 - turn}V{y2}H{x2}"
        if x2 - x1 == grid.gap_x:
            return f"M{x1} {y1}C{x1 + turn} {y1} {x2 - turn} {y2} {x2} {y2}"
        return f"M{x1} {y1}h{turn}V{bottoms[start] - grid.gap_y // 2}H{x2 - turn}V{y2}H{x2}"  # Not through others.

    pairs = [(start, end) for end, starts in direct.items() for start in starts]
    edges = [(*pair, path(*pair)) for pair in pairs] if len(pairs) <= MAX_EDGES else []
    width = 2 * margin + min(len(columns), grid.columns) * step_x - grid.gap_x
    return Graph(grid, {id_: places[id_] for id_ in needs}, edges, width, top - grid.gap_y)


def _transitive_reduction(needs: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Drop the dependencies that follow from others. The result is in topological order."""
    bits, ancestors, direct = {id_: 1 << at for at, id_ in enumerate(needs)}, dict[str, int](), dict[str, list[str]]()
    for id_ in TopologicalSorter(needs).static_order():
        implied = 0
        for need in needs[id_]:
            implied |= ancestors[need]
        direct[id_] = [need for need in needs[id_] if not bits[need] & implied]
        ancestors[id_] = implied | sum(bits[need] for need in set(direct[id_]))
    return direct


def _columns(needs: Mapping[str, Sequence[str]], direct: Mapping[str, list[str]], rows: int) -> list[list[str]]:
    depths: dict[str, int] = {}
    for id_, starts in direct.items():
        depths[id_] = max((depths[start] + 1 for start in starts), default=0)
    layers: list[list[str]] = [[] for _ in range(max(depths.values(), default=-1) + 1)]
    for id_ in needs:
        layers[depths[id_]].append(id_)
    columns, heights = [], dict[str, float]()
    for layer in layers:
        layer.sort(key=lambda id_: fmean([heights[need] for need in direct[id_]] or [0]))  # Fewer edges then cross.
        heights |= {id_: (at + 0.5) / len(layer) for at, id_ in enumerate(layer)}
        columns += [layer[at : at + rows] for at in range(0, len(layer), rows)]
    return columns
