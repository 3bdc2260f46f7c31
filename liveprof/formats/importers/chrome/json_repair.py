"""Mends the invalid JSON that profilers write when they print names and numbers as they are."""

import json
import re

# A string ends at the quote before the next key or a brace, and never goes on past its line.
_VALUE = re.compile(
    r'("[^"\n]{0,200}"\s*:\s*)'
    r'(?:"(?P<text>.*?)(?:(?P<end>"(?=\s*(?:,\s*"[^"\n]{0,200}"\s*:|}\s*(?:[,}\]]|\Z))))|$)'
    r"|(?P<number>-?\d+(?:[.,]\d+)+|-?(?:nan|inf))(?=\s*(?:,\s*\"|})))",
    re.MULTILINE,
)
_DECIMAL_COMMA = re.compile(r"-?(\d+|\d{1,3}(\.\d{3})+),\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_PLAIN = re.compile(r"-?\d+\.\d+")


def repaired(text: str) -> str:
    """The result has the same braces as `text`. An ambiguous number becomes null."""
    return _VALUE.sub(_repaired_value, text)


def _repaired_value(found: re.Match[str]) -> str:
    if found["number"]:
        return found[1] + _number(found["number"])
    if not found["end"]:
        return found[0]
    try:
        json.loads(f'"{found["text"]}"', strict=False)
    except ValueError:
        return found[1] + json.dumps(found["text"])
    return found[0]


def _number(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    has_decimal_comma, has_thousands = _DECIMAL_COMMA.fullmatch(text), _THOUSANDS.fullmatch(text)
    if has_decimal_comma and not has_thousands:
        return text.replace(".", "").replace(",", ".")
    return text.replace(",", "") if has_thousands and not has_decimal_comma else "null"
