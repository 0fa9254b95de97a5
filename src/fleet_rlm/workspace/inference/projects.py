"""The former path of `fleet_rlm.workspace.inference.survey`."""

from fleet_rlm.workspace.inference.survey import survey as survey
