"""A pytest plugin: which tests run, and in what order."""

import time
from collections import Counter

import pytest


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Also run the slow tests and variants.")
    parser.addoption("--deadline", type=float, help="Skip the tests that have not begun by this Unix time.")


def pytest_collection_modifyitems(config, items):
    cases, places, order, left_out = Counter(), Counter(), {}, []
    for item in items:
        mark, case = item.get_closest_marker("thorough"), cases[item.function]
        cases[item.function] += 1
        if mark and case >= mark.kwargs.get("after", 0) and not config.option.thorough:
            left_out.append(item)
        else:
            # Under a deadline the files take turns, and a test's further cases come last.
            order[item] = ("integration" in item.path.parts, bool(case), places[item.path])
            places[item.path] += not case
    config.hook.pytest_deselected(items=left_out)
    items[:] = sorted(order, key=order.get) if config.option.deadline else order


def pytest_runtest_setup(item):
    if item.config.option.deadline and time.time() > item.config.option.deadline:
        pytest.skip("past the --deadline")
