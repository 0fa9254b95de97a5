"""How requests are made, which changes as a server shows what it does not take."""

from dataclasses import dataclass, replace
from typing import Any, Self

from dspy.lm15 import Config, Message, Request

from fleet_rlm.runtime.model import options, wire
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.failures import Failure
from fleet_rlm.runtime.model.protocol import Prompt
from fleet_rlm.runtime.prompts import text_calls


@dataclass(frozen=True)
class RequestFormat:
    config: Config
    native: bool
    """Whether tools are offered as tools, and not as text."""
    sees_images: bool
    streamed: bool = True
    keeps_thinking: bool = True

    @classmethod
    def of(cls, endpoint: Endpoint) -> Self:
        settings, catalogue = endpoint.settings, endpoint.catalogue
        takes_tools = catalogue.get("supports_function_calling") is not False
        native = settings.tool_calls == "native" or (settings.tool_calls == "auto" and takes_tools)
        sees_images = bool(catalogue.get("supports_vision")) if settings.vision is None else settings.vision
        return cls(options.config_for(endpoint), native, sees_images)

    def shown(self, prompt: Prompt) -> Prompt:
        """Return the prompt without its images and their tool, if the model cannot see."""
        if self.sees_images:
            return prompt
        steps = [wire.without_images(step) if step.images else step for step in prompt.steps]
        return replace(prompt, steps=steps, tools=tuple(tool for tool in prompt.tools if tool.name != "view_image"))

    def request(self, prompt: Prompt, endpoint: Endpoint) -> Request:
        history = [message for step in prompt.steps for message in wire.messages(step, native=self.native)]
        config, tools = self.config, prompt.tools if self.native else ()
        if tools and endpoint.speaks_responses:
            # DSPy cannot say that a tool is not strict, and a strict one has no optional arguments.
            plain: Any = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "type": "function",
                    "strict": False,
                }
                for tool in tools
            ]
            config = replace(config, extensions={**(config.extensions or {}), "tools": plain})
        return Request(
            model=endpoint.model,
            system=prompt.system if self.native else text_calls.system(prompt.system, prompt.tools),
            messages=wire.in_turns([Message.user(prompt.opening), *history]),
            tools=tools,
            config=config,
        )

    def adapted(
        self, failure: Failure, prompt: Prompt, endpoint: Endpoint, *, reached: bool
    ) -> tuple[Self, str] | None:
        """Return a format without what the server refused, and what changes. `reached` is whether it ever replied."""
        # llama.cpp refuses with the status of a passing fault, so for those the wording must tell.
        if failure.kind == "temporary" and not failure.mentions(r"support|cannot|requires|whole reply"):
            return None
        settings, config = endpoint.settings, self.config
        is_guessed = not (settings.max_reply_tokens or endpoint.catalogue.get("max_output_tokens"))
        if config.max_tokens and is_guessed and failure.mentions(r"max_\w*tokens|in the completion"):
            return replace(self, config=replace(config, max_tokens=None)), "replies get no limit"
        if self.keeps_thinking and failure.mentions(r"signature.*thinking|thought.signature|encrypted.content"):
            return replace(self, keeps_thinking=False), "earlier thinking is left out"
        if config.reasoning and failure.mentions("must start with a thinking block"):
            return replace(self, config=replace(config, reasoning=None)), "the model is not asked to think"
        if self.sees_images and failure.mentions(r"\bimage|multimodal") and any(step.images for step in prompt.steps):
            return replace(self, sees_images=False), "images are left out"
        if reached or failure.kind == "too-long":
            return None
        if self.streamed and failure.mentions(r"\bstream"):
            limit = config.max_tokens and (settings.max_reply_tokens or min(config.max_tokens, options.SHORT_LIMIT))
            return replace(self, streamed=False, config=replace(config, max_tokens=limit)), "replies are not streamed"
        may_use_text = settings.tool_calls == "auto" and not any(step.reply.calls for step in prompt.steps)
        if self.native and may_use_text and failure.mentions(r"^(?!.*/responses).*\b(tools?\b|function.call)"):
            return replace(self, native=False), "tools are offered as text"
        return None
