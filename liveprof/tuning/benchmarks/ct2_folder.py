"""Reads what a CTranslate2 model's folder says of it, without the engine."""

from __future__ import annotations

import json
import struct
from pathlib import Path

from liveprof.errors import LiveprofError

_HEADER = struct.Struct("<IH")  # The format's version, and the length of the spec's name.
_KINDS = {
    "TransformerSpec": "Translator",
    "TransformerBase": "Translator",
    "TransformerBig": "Translator",
    "TransformerDecoderSpec": "Generator",
    "TransformerEncoderSpec": "Encoder",
    "WhisperSpec": "Whisper",
}


def kind_of(folder: Path) -> str:
    """The name of the class that loads it."""
    try:
        with open(folder / "model.bin", "rb") as file:
            spec = spec_in(file.read(128))
    except OSError as error:
        raise LiveprofError(
            f"Cannot read {folder / 'model.bin'}: {error.strerror}. "
            "--ct2 takes the folder that a CTranslate2 converter made."
        ) from None
    if spec is None:
        raise LiveprofError(f"{folder / 'model.bin'} is not a CTranslate2 model.")
    if spec not in _KINDS:
        raise LiveprofError(
            f"--ct2 has no input for a {spec}. Tune a program of your own that runs it: "
            "liveprof tune -- python bench.py {inter} {intra}"
        )
    return _KINDS[spec]


def spec_in(start: bytes) -> str | None:
    if len(start) < _HEADER.size:
        return None
    name = start[_HEADER.size :][: _HEADER.unpack_from(start)[1]]
    return name[:-1].decode() if name.endswith(b"\0") and name[:-1].isalnum() else None


def source_vocabulary(folder: Path) -> list[str]:
    for stem in ("shared_vocabulary", "source_vocabulary", "vocabulary"):
        if (path := folder / f"{stem}.json").exists():
            try:
                return list(json.loads(path.read_bytes()))
            except (OSError, ValueError, TypeError) as error:
                raise LiveprofError(f"Cannot read {path} as a list of tokens: {error}") from None
        if (path := folder / f"{stem}.txt").exists():
            return path.read_text("utf-8", "replace").rstrip("\n").split("\n")
    raise LiveprofError(f"There is no vocabulary in {folder}.")
