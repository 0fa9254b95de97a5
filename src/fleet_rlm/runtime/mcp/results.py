"""Turns the result of an MCP tool into text for the model."""

import json

from mcp.types import CallToolResult, ContentBlock, EmbeddedResource, ResourceLink, TextContent, TextResourceContents

from fleet_rlm.domain.mcp import McpServer
from fleet_rlm.domain.sandbox import MAX_OUTPUT
from fleet_rlm.domain.text import clip, printable
from fleet_rlm.runtime.prompts import mcp as prompts


def as_text(server: McpServer, result: CallToolResult) -> str:
    """Return it without the server's secrets, and cut as a command's output is."""
    parts = list(map(_block, result.content))
    if result.structured_content is not None and not any(isinstance(block, TextContent) for block in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = clip(server.masked(printable("\n".join(parts))), MAX_OUTPUT)
    return f"Error: {text}" if result.is_error else text


def _block(block: ContentBlock) -> str:
    match block:
        case TextContent():
            return block.text
        case EmbeddedResource(resource=TextResourceContents() as resource):
            return f"{resource.uri}\n{resource.text}"
        case EmbeddedResource():
            return prompts.left_out(block.resource.mime_type)
        case ResourceLink():
            return f"{block.name}: {block.uri}"
    return prompts.left_out(block.mime_type)
