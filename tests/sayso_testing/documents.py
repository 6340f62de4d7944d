"""Example PDFs and pictures."""

import io

from PIL import Image

INVOICE = ["Example Supplies Ltd", "Invoice INV-1042", "Total due: 480.00 EUR"]


def pdf(*pages, trailer="", field=None):
    """Each page is a list of lines. With `field`, each also has a form's field, filled in with it."""
    objects = ["", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"]

    def add(body):
        objects.append(body)
        return f"{len(objects)} 0 R"

    def stream(text, more=""):
        return add(f"<</Length {len(text)}{more}>>stream\n{text}\nendstream")

    fonts, kids, fields = "/Resources<</Font<</F 3 0 R>>>>", [], ""
    if field:
        look = stream(f"BT /F 12 Tf 2 5 Td ({field}) Tj ET", f"/Subtype/Form/BBox[0 0 200 20]{fonts}")
        fields = add(f"<</Subtype/Widget/FT/Tx/T(a)/V({field})/F 4/Rect[60 600 260 620]/AP<</N {look}>>>>")
    for lines in pages:
        shown = stream("BT /F 14 Tf 20 TL 60 780 Td " + "".join(f"({line})' " for line in lines) + "ET")
        kids.append(
            add(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]{fonts}/Contents {shown}/Annots[{fields}]>>")
        )
    objects[0] = f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{fields}]>>>>"
    objects[1] = f"<</Type/Pages/Count {len(kids)}/Kids[{' '.join(kids)}]>>"
    text, places = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        places += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    ending = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + places + ending).encode("cp1252")


def picture(kind="PNG", size=(300, 200), mode="RGB", colour="red", **options):
    """Of one colour. As a PDF, it is a scan."""
    Image.new(mode, size, colour).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))
