"""The public way to give DSPy the model that fleet-rlm's settings name."""

from typing import TYPE_CHECKING

from fleet_rlm.runtime.settings import Settings, config_file, config_folder, load_settings

if TYPE_CHECKING:
    import dspy

__all__ = ["Settings", "config_file", "config_folder", "configure_planner_from_env", "load_settings"]


def configure_planner_from_env() -> "dspy.LM":
    """Make the model that the settings name DSPy's own, for programs that use DSPy's modules directly."""
    import dspy

    from fleet_rlm.runtime.model.endpoint import Endpoint

    lm = Endpoint.of(load_settings()).lm(retries=3)
    dspy.configure(lm=lm)
    return lm
