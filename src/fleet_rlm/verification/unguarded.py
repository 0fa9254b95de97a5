"""The former path of `fleet_rlm.verification.unrunnable.obstacles`."""

from fleet_rlm.verification.unrunnable.obstacles import known_matcher as known_matcher
