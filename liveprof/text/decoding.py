"""Turns the bytes of a user's file into text: UTF-8, or what its byte-order mark says."""

import webencodings

UNDECODABLE = "\ufffd"  # Stands for each byte that is not text.


class Decoder:
    """For a file that comes in blocks."""

    def __init__(self, errors: str = "replace") -> None:
        self._decoder = webencodings.IncrementalDecoder("utf-8", errors)

    def decode(self, block: bytes, *, is_last: bool = False) -> str:
        text: str = self._decoder.decode(block, is_last)
        return text


def text_of(content: bytes, errors: str = "replace") -> str:
    return Decoder(errors).decode(content, is_last=True)
