"""Self-contained HTML pages: one file each, with escaped text and embedded pictures."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from chestxai_jax.report import text
from input_pipeline import atomic_write

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("chestxai_jax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["text"] = text


def write_page(template: str, path: Path, **context: Any) -> None:
    """Render a template that extends base.html, which needs `title` and shows `notes` above the content."""
    write_text(path, TEMPLATES.get_template(template).render(context))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False))


def write_text(path: Path, content: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(content + "\n", encoding="utf-8", errors="backslashreplace")


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode('ascii')}"


def picture_uri(pixels: np.ndarray, longest_side: int = 224) -> str:
    """A uint8 (height, width, channels) picture as a JPEG thumbnail for an <img> tag."""
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    picture.thumbnail((longest_side, longest_side))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return data_uri(encoded.getvalue(), "image/jpeg")
