"""Looking at images. The tool is offered only to a model that can."""

import base64
import errno
import re

from fleet_rlm.domain.step import Image
from fleet_rlm.runtime.tools._marker import tool_fn
from fleet_rlm.runtime.tools.context import ToolContext, ToolError

MAX_IMAGE_MB = 3
"""In Base64 this stays below the 5 MB that Anthropic takes."""
_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


@tool_fn
def view_image(context: ToolContext, path: str) -> Image:
    """Look at a PNG, JPEG, GIF or WebP file, such as a screenshot."""
    try:
        data = context.sandbox.read(path, MAX_IMAGE_MB * 2**20)
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        raise ToolError(f"{path} is larger than {MAX_IMAGE_MB} MB. Make a smaller copy, and look at that.") from None
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return Image(name=path, media_type=f"image/{kind}", data=base64.b64encode(data).decode())
    raise ToolError(f"{path} is no PNG, JPEG, GIF or WebP image. Convert it, or read it as text.")
