"""Names the well-known files that liveprof does not read, with what to do about each."""

import re

from liveprof.formats.content import GZIP_MAGIC

PACKETS_CHECKED = 8

_MEMRAY = "liveprof cannot read those, but `memray flamegraph FILE` shows one"
_RAW_STACKS = "Record folded stacks instead, as with `py-spy record --format raw`"
_BY_MAGIC = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or another Office file. Save it as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"BZh": "compressed with bzip2. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    GZIP_MAGIC: "gzipped twice. Unpack it first",
    b"NVIDIA Tegra Profiler Report": (
        "a report of Nsight Systems. Open what `nsys export --type sqlite FILE` makes of it"
    ),
    b"NVR\0": (
        "a report of Nsight Compute, which has the counters of single kernels and no timeline. "
        "`ncu --import FILE` prints it"
    ),
    b"PERFILE2": (
        "a recording of perf. Open what `perf script -i FILE | stackcollapse-perf.pl` prints"
    ),
    b"memray\0": f"a capture of memray. {_MEMRAY}",
    b"\x04\x22\x4d\x18": f"compressed with LZ4, as memray's captures are. {_MEMRAY}",
}
_BY_PATTERN = {
    rb".{257}ustar(\0|  \0)": "a tar archive. Unpack it first",
    rb"\n.{1,24}\x12.(/host:|/device:|Task Environment)": (
        "an xplane file of JAX's or TensorFlow's profiler. Open the .trace.json.gz that JAX writes "
        "beside it, or else view it with xprof"
    ),
    rb'.{0,200}"https://www\.speedscope\.app/': f"a file for speedscope. {_RAW_STACKS}",
    rb"<\?xml.{0,4000}[Ff]lame ?[Gg]raph": f"the picture of a flame graph. {_RAW_STACKS}",
}
_PERFETTO = "a trace in Perfetto's protobuf. Open what `traceconv json FILE OUT` makes of it"


def other_kind(start: bytes) -> str | None:
    """Its text follows the words "It is"."""
    kinds = (
        *(kind for magic, kind in _BY_MAGIC.items() if start.startswith(magic)),
        *(kind for form, kind in _BY_PATTERN.items() if re.match(form, start, re.DOTALL)),
        *[_PERFETTO] * _is_packets(start),
    )
    return next(iter(kinds), None)


def _is_packets(start: bytes) -> bool:
    """Perfetto's format has no magic. Each packet is a line feed, a varint and that many bytes."""
    offset = 0
    for count in range(PACKETS_CHECKED):
        if count and offset >= len(start):
            break
        if not (found := re.match(rb"\n([\x80-\xff]{0,4}[\0-\x7f])", start[offset : offset + 6])):
            return False
        offset += found.end() + sum((byte & 0x7F) << 7 * i for i, byte in enumerate(found[1]))
    return re.search(rb"[\0-\x08]", start[:offset]) is not None
