"""The public way to give DSPy the model that fleet-rlm's settings name."""

import dspy

from fleet_rlm.runtime.model import lms
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.settings import load_settings


def configure_planner_from_env() -> dspy.LM:
    """Make the model that the settings name DSPy's own, for programs that use DSPy's modules directly."""
    lm = lms.for_programs(Endpoint.of(load_settings()))
    dspy.configure(lm=lm)
    return lm
