"""Metrics and tensors against their targets."""

import pytest

from fleet_rlm.domain.refactoring import Config, Forward
from fleet_rlm.refactor import comparing
from fleet_rlm.refactor.context import metrics

CONFIG = Config(benchmark="x", metric_tolerances={"loss": {"absolute": 0.01}})


@pytest.mark.parametrize(
    ("line", "ruling"),
    [
        ('{"mAP": 48.2, "AP": {"50": 199}, "loss": 0.51, "name": "x"}', "PASS"),
        ('50%\r{"mAP": 48.8, "AP": {"50": 201}, "loss": 0.5}\r\n', "PASS"),
        ('{"mAP": 48.1, "AP": {"50": 200}, "loss": 0.5}', "PARTIAL"),
        ('{"mAP": 48.5, "AP": {"50": 200}, "loss": 0.6}', "PARTIAL"),
        ('{"mAP": 48.5, "loss": 0.5}', "PARTIAL"),
        ('{"mAP": NaN, "AP": {"50": 1e999}, "loss": "0.5"}', "FAIL"),
        ("[48.5]", "FAIL"),
        ("done", "FAIL"),
    ],
)
def test_the_wider_tolerance_counts_and_a_missing_number_never_passes(line, ruling):
    found = comparing.deltas(metrics(line.encode()), {"mAP": 48.5, "AP.50": 200, "loss": 0.5}, CONFIG.tolerance, CONFIG)
    assert comparing.ruling(found) == ruling and all(delta.name in comparing.describe(delta) for delta in found)


@pytest.mark.parametrize(
    ("change", "rulings"),
    [
        ({"tensors": ((1.000001,),)}, []),
        ({"tensors": ((1.001,),)}, ["FAIL"]),
        ({"tensors": ((None,),)}, ["FAIL"]),
        ({"parameters": ("v",)}, ["FAIL"]),
        ({"graph": ("mm", "add")}, ["PARTIAL"]),
        ({"seconds": 1.2}, ["PASS"]),
    ],
)
def test_a_models_calls_are_compared(change, rulings):
    old = Forward(graph=("mm",), parameters=("w",), tensors=((1.0,),), seconds=1)
    assert [ruling for ruling, _ in comparing.forwards([old], [old.replace(**change)], CONFIG)] == rulings
