"""What a model is told about the tools of MCP servers."""


def description(text: str) -> str:
    return f"{text.strip()}\n(It runs outside your sandbox, and does not see your files.)"


def failed(server: str, fault: str) -> str:
    return f"The MCP server {server} {fault}\nYou may call it again, or go on without it."


def left_out(media_type: str | None) -> str:
    return f"[Content of the type {media_type or 'unknown'} is left out, since only text is passed on.]"
