"""One hit, large, with what is known of it. A video plays from its moment."""

import io

from mmsearch.display.explanation import Explanation, reasons_html
from mmsearch.display.grid import ShownHit, name_of
from mmsearch.display.text import block, clock, escaped
from mmsearch.display.thumbnails import data_uri
from mmsearch.errors import PhotoError
from mmsearch.photos.decoding.decode import load_image
from mmsearch.photos.source import as_image
from mmsearch.photos.videos.clip import clip_webm

SIDE = 1400
CLIP_SECONDS = 12  # a kernel may be on another machine, so a clip travels inside the page
_FITTED = "max-width:100%;max-height:640px;border-radius:4px"


def close_up_html(hit: ShownHit, start: float | None, caption: str, why: Explanation | None) -> str:
    """A video is played from `start`."""
    fields = hit.metadata
    place = dict.fromkeys(str(fields[n]) for n in ("city", "region", "country") if fields.get(n))
    spot = [str(fields[name]) for name in ("latitude", "longitude") if name in fields]
    facts = {
        "File": hit.path,
        "From": start is not None and clock(start),
        "Taken": str(fields.get("taken") or "").replace("T", " "),
        "Place": ", ".join(place or spot),
        "Description": fields.get("description"),
        "The model's caption": caption,
    }
    lines = "".join(
        f'<div><span style="opacity:0.75">{name}:</span> {escaped(value)}</div>'
        for name, value in facts.items()
        if value
    )
    if why:
        lines += f'<div style="margin-top:12px"><b>Why it matched</b></div>{reasons_html(why)}'
    return block(
        f'<div class="mmsearch-close-up" style="flex:2 1 420px">{_large(hit, start)}</div>'
        '<div style="flex:1 1 260px;overflow-wrap:anywhere">'
        f"<div><b>{escaped(name_of(hit))}</b></div>{lines}</div>",
        "display:flex;flex-wrap:wrap;gap:16px;line-height:1.5",
    )


def _large(hit: ShownHit, start: float | None) -> str:
    try:
        if start is not None:
            clip = data_uri(clip_webm(str(hit.path), start, CLIP_SECONDS), "video/webm")
            return f'<video src="{clip}" controls autoplay style="{_FITTED};width:100%"></video>'
        image, file = load_image(as_image(hit), min_side=SIDE), io.BytesIO()
    except PhotoError as error:
        return escaped(error)
    image.thumbnail((SIDE, SIDE))
    image.save(file, "JPEG", quality=85)
    return (
        f'<img src="{data_uri(file.getvalue())}" alt="{escaped(name_of(hit))}" style="{_FITTED}">'
    )
