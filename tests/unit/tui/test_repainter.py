"""What the repainter passes on must look the same as what it was given."""

import pyte
from hypothesis import given
from hypothesis import strategies as st

from liveprof.tui.repainter import Repainter

SIZE = (24, 4)
STYLES = [
    "",
    "1",
    "7;32",
    "39;49",
    "31;49",
    "92",
    "2;101",
    "3;4;9",
    "38;5;1;48;5;31",
    "1;38;2;1;2;3;48;2;4;5;6",
    "38;2;9;9;9;48;2;4;5;6",
]
PARTS = st.lists(
    st.tuples(st.sampled_from(STYLES), st.text("ab ▇│µ", min_size=1, max_size=6)), max_size=3
)
UPDATES = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 7), PARTS), min_size=1, max_size=4)


def as_textual_sends(update):
    return "\n".join(
        f"\x1b[{row};{column}H" + "".join(f"\x1b[{style}m{text}\x1b[0m" for style, text in parts)
        for row, column, parts in update
    )


def shown(texts):
    # A row more, so that a newline in the last does not scroll.
    pyte.Stream(screen := pyte.Screen(SIZE[0], SIZE[1] + 1)).feed("".join(texts))
    return [[screen.buffer[y][x] for x in range(SIZE[0])] for y in range(SIZE[1])]


@given(st.lists(UPDATES, max_size=6))
def test_the_screen_is_the_same(updates):
    texts, repainter = list(map(as_textual_sends, updates)), Repainter()
    assert shown(repainter.shortened(text, SIZE) for text in texts) == shown(texts)


def test_a_change_of_style_names_only_the_colour_that_differs():
    parts = [("1;38;5;1;48;2;4;5;6", "a"), ("1;38;5;2;48;2;4;5;6", "b"), ("38;5;2", "c")]
    assert Repainter().shortened(as_textual_sends([(1, 1, parts)]), SIZE) == (
        "\x1b[1;1H\x1b[0;1;38;5;1;48;2;4;5;6ma\x1b[38;5;2mb\x1b[0;38;5;2mc\x1b[0m"
    )


def test_only_changes_are_sent_until_a_resize_or_wide_text():
    repainter = Repainter()

    def sent(text, size=SIZE):
        return repainter.shortened(f"\x1b[2;1H{text}", size)

    assert [sent("p50 12 ms"), sent("p50 12 ms"), sent("p50 13 ms")] == [
        "\x1b[2;1Hp50 12 ms",
        "",
        "\x1b[2;6H3",
    ]
    assert "模型" in sent("模型")
    assert "p50 13 ms" in sent("p50 13 ms")
    assert "p50 13 ms" in sent("p50 13 ms", (30, 4))
