import json


def rules(verdict):
    """Return the rules of the findings that count against the change."""
    return {finding.rule for finding in verdict.objections}


def notes(verdict):
    return {finding.rule for finding in verdict.findings if finding.severity == "note"}


def finding(verdict, rule):
    found = [candidate for candidate in verdict.findings if candidate.rule == rule]
    assert found, verdict
    return found[0]


def manifest(**commands):
    return {".factory/services.yaml": json.dumps({"commands": commands})}
