"""Replies with signed reasoning go back to the provider as they came, also from rows that older versions stored."""

import json

from dspy import lm15

from fleet_rlm.domain.step import Step
from fleet_rlm.runtime.model import raw_message, wire
from fleet_rlm.runtime.model.recording import Recording

OLD_REPLY = """{"text": "Looking.", "calls": [{"id": "c1", "name": "bash", "args": {"command": "ls"}}], "sealed": {
"role": "assistant", "parts": [
{"type": "thinking", "text": "", "continuation": [{"provider": "anthropic", "kind": "sig", "data": {"value": "s1"}}]},
{"type": "text", "text": "Looking."},
{"type": "citation", "title": "A page"},
{"type": "image", "media_type": "image/png", "data": "aGk="},
{"type": "tool_call", "id": "c1", "name": "bash", "input": {"command": "ls"}}],
"continuation": [{"provider": "openai", "kind": "response_id", "data": {"id": "r"}}]}}"""
MESSAGE = lm15.Message(
    role="assistant",
    parts=(
        lm15.ThinkingPart("", continuation=(lm15.ContinuationState("anthropic", "sig", {"value": "s1"}),)),
        lm15.TextPart("Looking."),
        lm15.CitationPart(title="A page"),
        lm15.ImagePart(media_type="image/png", data="aGk="),
        lm15.ToolCallPart(id="c1", name="bash", input={"command": "ls"}),
    ),
    continuation=(lm15.ContinuationState("openai", "response_id", {"id": "r"}),),
)


def test_an_old_row_is_sent_back_whole():
    step = Step.model_validate_json(f'{{"reply": {OLD_REPLY}, "results": ["a.py"]}}')
    assert wire.messages(step, native=True)[0] == MESSAGE


def test_the_stored_form_stays_the_same():
    assert raw_message.dump(MESSAGE) == json.loads(OLD_REPLY)["sealed"]


def test_a_recording_with_an_old_reply_opens(tmp_path):
    line = {"feature": "a", "attempt": 1, "step": 1, "reply": json.loads(OLD_REPLY)}
    (file := tmp_path / "old.jsonl").write_text(f'{{"fleet_rlm_recording": 1}}\n{json.dumps(line)}\n')
    step = Step(reply=Recording(file).replies["a", 1, 1], results=("a.py",))
    assert wire.messages(step, native=True)[0] == MESSAGE


def test_the_other_kinds_of_part_come_back_as_they_were():
    media = (lm15.AudioPart, lm15.VideoPart, lm15.DocumentPart, lm15.BinaryPart)
    parts = [lm15.RefusalPart("No."), lm15.DataPart(None), *(kind(media_type="a/b", file_id="f") for kind in media)]
    message = lm15.Message.assistant(parts)
    assert raw_message.load(json.loads(json.dumps(raw_message.dump(message)))) == message
