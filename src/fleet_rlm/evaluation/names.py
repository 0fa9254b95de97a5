"""Finds the tests that a task names, in any of the spellings that SWE-bench's files use."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fleet_rlm.verification.results import function_of, leaf_of

_UNITTEST = re.compile(r"(\w+) \(([\w.]+)\)")


class Names:
    def __init__(self, ours: Iterable[str]) -> None:
        self._all, self._by_leaf = dict.fromkeys(ours), defaultdict[str, list[str]](list)
        for name in self._all:
            self._by_leaf[leaf_of(name)].append(name)

    def find(self, theirs: str) -> list[str]:
        if theirs in self._all:
            return [theirs]
        if dotted := _UNITTEST.fullmatch(theirs):
            test, place = dotted[1], dotted[2].removesuffix(f".{dotted[1]}")
            ending = f".{place}.{test}"
            return [ours for ours in self._by_leaf[test] if re.sub(r"(\.py)?::|/", ".", f"/{ours}").endswith(ending)]
        if theirs.count("[") > theirs.count("]"):  # Their parser cuts a name at its first space.
            return [ours for ours in self._by_leaf[leaf_of(f"{theirs}]")] if ours.startswith(f"{theirs} ")]
        wanted = theirs if "::" in theirs else f"::{theirs}"  # Without parameters, it names all its cases.
        alike, ending = self._by_leaf[leaf_of(wanted)], f"::{theirs}"
        return [ours for ours in alike if any(f"::{name}".endswith(ending) for name in (ours, function_of(ours)))]
