"""Where each build of CPython keeps things. `python -m tests.python_layouts` writes the table."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).with_name("layouts.jsonl")
USUAL_HEADER = 16
TAG_BITS = 3  # Since 3.14, the low bits of a frame's pointers are flags.


@dataclass(frozen=True)
class Layout:
    """Offsets in bytes, each named after its structure and its field."""

    minor: int
    header: int  # The size of an object's header, which ends with its type.
    # From 3.13, these five are where `_PyRuntime` lists the offset.
    runtime_interpreters: int
    interpreter_threads: int
    interpreter_gc: int
    gc_collecting: int
    gil: int  # In the runtime up to 3.11. From 3.12, that of a pointer in the interpreter.
    gil_holder: int
    gil_locked: int
    gil_size: int
    thread_next: int
    thread_id: int
    thread_frame: int
    thread_context_version: int
    frame_previous: int
    frame_locals: int
    frame_globals: int
    frame_code: int
    frame_instruction: int
    code_flags: int
    code_file: int
    code_name: int
    code_first_line: int
    code_local_count: int
    code_local_names: int
    code_stack_size: int
    code_lines: int
    function_code: int
    function_defaults: int
    function_closure: int
    dict_keys: int
    dict_values: int
    keys_count: int
    keys_indices: int
    values_items: int
    type_name: int
    type_size: int
    type_item_size: int
    type_flags: int
    type_dict: int
    type_dict_offset: int
    type_mro: int
    type_shared_keys: int
    tuple_items: int
    bytes_data: int
    string_state: int
    string_width_bit: int
    ascii_data: int
    compact_data: int
    # Only some builds have the rest.
    cframe_frame: int | None = None
    thread_attachment: int = 0
    code_qualified_name: int = 0
    code_bytecode: int = 0
    code_bytecode_copies: int = 0
    code_cell_names: int = 0
    code_free_names: int = 0
    generator_frame: int = 0
    frame_object_frame: int = 0
    frame_bytecode_index: int = 0
    frame_function: int = 0
    interpreter_collects: int = 0
    managed_dict: int = 0

    @property
    def is_free_threaded(self) -> bool:
        return self.header != USUAL_HEADER

    @property
    def build(self) -> tuple[int, bool]:
        return self.minor, self.is_free_threaded

    @property
    def frame_path(self) -> tuple[int, ...]:
        """The pointers to follow from a thread state to its innermost frame."""
        return tuple(each for each in (self.thread_frame, self.cframe_frame) if each is not None)

    @property
    def instruction_scale(self) -> int:
        """The size in bytes of the unit of a frame's instruction index.

        It is 0 from Python 3.11, where a frame holds a pointer to its instruction instead.
        """
        return {9: 1, 10: 2}.get(self.minor, 0)


@functools.cache
def known() -> dict[tuple[int, bool], Layout]:
    """By the minor version, and whether it is free-threaded."""
    layouts = (Layout(**json.loads(line)) for line in TABLE.read_text().splitlines())
    return {each.build: each for each in layouts}
