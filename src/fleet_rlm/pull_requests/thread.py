"""The comments on an issue or a pull request. Each of ours has a key, by which it is never posted twice."""

from functools import cached_property

from fleet_rlm.integrations.forges.forge import Forge
from fleet_rlm.integrations.forges.models import Comment
from fleet_rlm.pull_requests import texts


class Thread:
    def __init__(self, forge: Forge, number: int, mission: str) -> None:
        self._forge, self.number, self._mission = forge, number, mission

    @cached_property
    def comments(self) -> list[Comment]:
        """The comments as they were when they were first read."""
        return sorted(self._forge.comments(self.number), key=lambda comment: comment.id)

    def find(self, key: str) -> Comment | None:
        """Find our comment with a key. Anyone can copy a marker, so the account must be the token's too."""
        marked = (comment for comment in self.comments if comment.body.startswith(self._marker(key)))
        return next((comment for comment in marked if self._forge.is_own_account(comment.user)), None)

    def post(self, key: str, text: str) -> bool:
        """Post a comment unless it is there already, and return whether it was posted."""
        if self.find(key):
            return False
        self._forge.post(self.number, f"{self._marker(key)}\n{text}")
        return True

    def _marker(self, key: str) -> str:
        return texts.marker(f"{self._mission}:{key}")
