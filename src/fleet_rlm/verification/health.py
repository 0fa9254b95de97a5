"""The former path of `fleet_rlm.verification.unrunnable.obstacles`."""

from fleet_rlm.verification.unrunnable.obstacles import Unrunnable as Unrunnable
from fleet_rlm.verification.unrunnable.obstacles import grouped as grouped
from fleet_rlm.verification.unrunnable.obstacles import total as total
from fleet_rlm.verification.unrunnable.obstacles import unrunnable as unrunnable
