"""The former path of `fleet_rlm.domain.gate`."""

from fleet_rlm.domain.gate import PRE_COMMIT as PRE_COMMIT
from fleet_rlm.domain.gate import TEST as TEST
from fleet_rlm.domain.gate import Gate as Gate
