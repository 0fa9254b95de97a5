import json

import pytest

from fleet_rlm import Feature, Fleet


@pytest.fixture
def judge(repo, tmp_path):
    """Commit what these shell commands do, and verify that commit."""

    def judge_(*commands, handoff=None, coverage=False, at=repo, **spec):
        at.sh(" && ".join(commands))
        at.commit()
        if handoff is not None:
            (tmp_path / "handoff.json").write_text(json.dumps({"salientSummary": "Done."} | handoff))
        feature = Feature(id="f", description="A change.", **spec)
        file = None if handoff is None else tmp_path / "handoff.json"
        return Fleet().verify(at.path, base="HEAD~1", head="HEAD", feature=feature, handoff=file, coverage=coverage)

    return judge_
