from fleet_rlm.domain.mission import PlanAttachments

__all__ = ["PlanAttachments"]
