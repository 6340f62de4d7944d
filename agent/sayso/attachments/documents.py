"""Reading a PDF or a picture. Either becomes plain text and fresh JPEGs, which every provider takes."""

import base64
import io
import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from sayso.attachments import limited
from sayso.attachments.tables import Unreadable

if TYPE_CHECKING:  # Only the limited process pays for the readers' imports.
    from PIL.Image import Image

MAX_PAGES = 500
MAX_CHARACTERS = 5_000_000
MAX_PIXELS = 50_000_000
PICTURED_PAGES = 10
LONGEST_SIDE = 1600
JPEG_BYTES = 500_000

_PDF = re.compile(rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-")
_PICTURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_TOO_MANY_PIXELS = f"it has more than {MAX_PIXELS // 10**6} million pixels, which is the limit"


@dataclass(frozen=True)
class Document:
    kind: Literal["PDF", "picture"]
    pages: int
    """A picture has one, unless it is so tall that it is cut into several."""
    pictures: list[str]
    """Its first pages, as JPEG in base64."""
    text: str = ""
    """With a form feed between pages."""
    scanned_pages: int = 0
    """How many of a PDF's pages show something, and have no text."""


def is_document(content: bytes) -> bool:
    """Whether it begins as a PDF or a picture does. Its name may say anything."""
    return bool(_PDF.match(content) or _PICTURE.match(content))


def read(content: bytes) -> Document:
    """Raises Unreadable."""
    too_costly = "it takes too much time or memory to open. Send a smaller one"
    return Document(**limited.run(__name__, content, too_costly=too_costly))


def _open(content: bytes) -> dict[str, Any]:
    return vars(_open_pdf(content) if _PDF.match(content) else _open_picture(content))


def _open_pdf(content: bytes) -> Document:
    import pypdfium2 as pdfium

    try:
        pdf = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise Unreadable("it is protected by a password. Save a copy without one") from None
        raise
    if len(pdf) > MAX_PAGES:
        raise Unreadable(f"it has {len(pdf):,} pages, and the limit is {MAX_PAGES}")
    pdf.init_forms()
    texts, pictures, scanned, characters = [], [], 0, 0
    for number in range(1, len(pdf) + 1):
        if pdf.formenv:  # What was typed into the form becomes part of the page's text.
            pdf[number - 1].flatten()
        page = pdf[number - 1]
        # PDFium marks a hyphen at the end of a line with U+0002 or U+FFFE.
        text = re.sub("[\x02\ufffe]", "-", page.get_textpage().get_text_bounded())
        text = "\n".join(text.replace("\0", "").splitlines())
        if (characters := characters + len(text)) > MAX_CHARACTERS:
            raise Unreadable(f"it holds more than {MAX_CHARACTERS:,} characters, which is the limit")
        if not text.strip() and next(page.get_objects(), None):
            text, scanned = f"[Page {number} is a scan or a drawing, with no text.]", scanned + 1
        texts.append(text)
        if number <= PICTURED_PAGES:
            pictures.append(_jpeg(page.render(scale=LONGEST_SIDE / max(page.get_size())).to_pil()))
        page.close()
    return Document("PDF", len(texts), pictures, "\n\f".join(texts), scanned)


def _open_picture(content: bytes) -> Document:
    from PIL import Image, ImageOps

    try:
        opened = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP"))
    except Image.DecompressionBombError:
        raise Unreadable(_TOO_MANY_PIXELS) from None
    if opened.width * opened.height > MAX_PIXELS:
        raise Unreadable(_TOO_MANY_PIXELS)
    ImageOps.exif_transpose(opened, in_place=True)  # A phone stores its photos on their side.
    width, height = opened.size
    # A screenshot of a whole web page would be illegible if it were shrunk in one piece.
    pages = math.ceil(height / max(LONGEST_SIDE, 2.5 * width))
    each, overlap = math.ceil(height / pages), 40
    tops = range(0, height, each)[:PICTURED_PAGES]
    parts = (opened.crop((0, top, width, min(top + each + overlap, height))) for top in tops)
    return Document("picture", pages, [_jpeg(part) for part in parts])


def _jpeg(picture: "Image") -> str:
    """On white, within the limits on size, and with none of the original's metadata, such as its location."""
    from PIL import Image

    if picture.mode.startswith("I"):  # Converting 16-bit grey would turn nearly all of it white.
        picture = picture.point(lambda value: value / 256)
    picture = picture.convert("RGBA")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture)
    for quality in (85, 60, 30, 10):
        flat.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= JPEG_BYTES:
            break
    return base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    limited.serve(_open, damaged="it is damaged or incomplete. Save it again")
