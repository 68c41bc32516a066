from benchmarks.cheap_model import touch

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="{}"
xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="{}"/>
</rdf:RDF></x:xmpmeta>"""
UPSIDE_DOWN = 3


def write_xmp(photo, *, stars=0, orientation=1):
    (sidecar := photo.with_suffix(".xmp")).write_text(XMP.format(stars, orientation))
    return touch(sidecar)
