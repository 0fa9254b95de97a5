"""Temporal, which queues jobs for other machines, and delivers a job again when its machine is lost."""
