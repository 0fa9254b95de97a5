"""The former path of `fleet_rlm.verification.unrunnable.causes`."""

from fleet_rlm.verification.unrunnable.causes import INSTALL as INSTALL
