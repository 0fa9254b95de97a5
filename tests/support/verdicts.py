import json


def rules(verdict):
    """Of the findings that count against the change."""
    return {finding.rule for finding in verdict.objections}


def notes(verdict):
    return {finding.rule for finding in verdict.findings if finding.severity == "note"}


def finding(verdict, rule):
    found = [it for it in verdict.findings if it.rule == rule]
    assert found, verdict
    return found[0]


def manifest(**commands):
    return {".factory/services.yaml": json.dumps({"commands": commands})}
