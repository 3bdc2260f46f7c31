"""Reads the stacks of a Python that keeps running, many times a second.

A frame can be popped while it is read. So each frame's code is checked, and its instruction must
lie in that code. A stack that fails raises UnreadableError, and can be read again at once.
"""

from dataclasses import dataclass, field, replace

from liveprof.cpython import lines
from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.cpython.interpreter import INTERPRETERS_OWN_FILE, Interpreter, PythonThread
from liveprof.cpython.layout import TAG_BITS

MAX_DEPTH = 1024  # Only the innermost frames of a deeper stack are read.
MAX_KEPT = 1 << 15  # Of code objects, and of frames.

_PAGE = 4096
_LOW_HALF = 0xFFFFFFFF
_ATTACHED = 1
_COMPARED_OPERANDS = 4
# Between a class and its `__init__`, Python 3.13 puts a frame whose file is named `__init__`.
_HIDDEN_FILES = (INTERPRETERS_OWN_FILE, "__init__")
_CHANGED = "a stack changed while it was read"


@dataclass(eq=False, slots=True)
class Frame:
    """A reader gives the same object for the same line again, so identity is enough as a key."""

    file: str
    line: int
    function: str
    qualified_name: str  # With its class, from Python 3.11.
    first_line: int


@dataclass(slots=True)
class Glimpse:
    """What changes fastest of a thread. It takes microseconds to read, and the rest can follow."""

    frame: int  # The address of the innermost one, or 0.
    page: bytes  # The one that this frame begins in.
    is_attached: bool  # Only known in a free-threaded build: whether it may run Python just now.
    context_version: int  # It grows whenever the thread enters or leaves a `contextvars.Context`.


@dataclass(slots=True)
class _Code:
    identity: tuple[int, ...]
    function: Frame  # At its first line.
    line_table: lines.LineTable
    local_count: int
    # A notebook frees each cell's code just before it makes that of the next, and so may `exec`.
    may_be_brief: bool
    checked_in: int = 0
    frames: dict[int, Frame | None] = field(default_factory=dict)  # By instruction; None if hidden.


class StackReader:
    def __init__(self, python: Interpreter) -> None:
        self._python, self._read = python, python.read
        layout = self._layout = python.layout
        self._thread_size = max(
            layout.thread_id,
            layout.thread_frame,
            layout.thread_attachment,
            layout.thread_context_version,
        )
        fields = (layout.frame_code, layout.frame_previous, layout.frame_instruction)
        self._frame_words = tuple(offset // WORD for offset in fields)
        self._frame_size = max(*fields, layout.frame_bytecode_index) + WORD
        self._instruction_mask = _LOW_HALF if layout.instruction_scale else -1
        self._codes: dict[int, _Code] = {}
        self._frames: dict[tuple[str, str, int, int], Frame] = {}
        self._generation = 1

    def recheck_codes(self) -> None:
        """Call this a few times a second, since the address of a freed code object is reused."""
        self._generation += 1
        if max(len(self._codes), len(self._frames)) > MAX_KEPT:
            self._codes.clear()
            self._frames.clear()

    def stack(self, thread: PythonThread) -> list[Frame]:
        return self.walk(self.glimpse(thread))

    def glimpse(self, thread: PythonThread) -> Glimpse:
        layout = self._layout
        try:
            state = memoryview(self._read(thread.state, self._thread_size + WORD))
            words = state.cast("Q")
            frame = words[layout.thread_frame // WORD]
            if frame and layout.cframe_frame is not None:
                frame = int.from_bytes(self._read(frame + layout.cframe_frame, WORD), "little")
            page = self._read(frame - frame % _PAGE, _PAGE) if frame else b""
        except OSError:
            raise UnreadableError(_CHANGED) from None
        if words[layout.thread_id // WORD] != thread.ident:
            raise UnreadableError("the thread has ended")
        is_attached = layout.is_free_threaded and state[layout.thread_attachment] == _ATTACHED
        return Glimpse(frame, page, is_attached, words[layout.thread_context_version // WORD])

    def walk(self, glimpse: Glimpse) -> list[Frame]:
        """Innermost first."""
        try:
            return self._frames_from(glimpse) if glimpse.frame else []
        except OSError:
            raise UnreadableError(_CHANGED) from None

    def _frames_from(self, glimpse: Glimpse) -> list[Frame]:
        """This loop is most of the sampler's cost, so it calls nothing for a known frame."""
        code_at, previous_at, instruction_at = self._frame_words
        codes, generation, none = self._codes, self._generation, self._python.none
        address, last_offset = glimpse.frame, _PAGE - self._frame_size
        pages = {address // _PAGE: memoryview(glimpse.page).cast("Q")}
        frames: list[Frame] = []
        for _ in range(MAX_DEPTH):
            number, offset = divmod(address, _PAGE)
            if offset > last_offset:
                words, offset = memoryview(self._read(address, self._frame_size)).cast("Q"), 0
            elif number in pages:
                words = pages[number]
            else:
                words = pages[number] = memoryview(self._read(number * _PAGE, _PAGE)).cast("Q")
            first = offset // WORD
            if (code_address := words[first + code_at] & ~TAG_BITS) != none:
                code = codes.get(code_address)
                if code is None or code.checked_in != generation or code.may_be_brief:
                    code = self._checked_code(code_address)
                instruction = words[first + instruction_at] & self._instruction_mask
                if instruction not in code.frames:
                    copy = words[first + self._layout.frame_bytecode_index // WORD] & _LOW_HALF
                    code.frames[instruction] = self._frame(code, code_address, instruction, copy)
                if frame := code.frames[instruction]:
                    frames.append(frame)
            if not (address := words[first + previous_at]):
                return frames
        if len(pages) < 4:  # So many frames cannot lie in so few pages, unless they form a loop.
            raise UnreadableError(_CHANGED)
        return frames

    def fingerprint(self, glimpse: Glimpse) -> bytes:
        """The innermost frame's instruction and variables: these tell one long call from many."""
        layout, start = self._layout, glimpse.frame % _PAGE
        frame = glimpse.page[start : start + layout.frame_locals]
        code_address = int.from_bytes(frame[layout.frame_code :][:WORD], "little") & ~TAG_BITS
        code = self._codes.get(code_address)
        size = WORD * (code.local_count + _COMPARED_OPERANDS) if code else 0
        variables = glimpse.page[start + layout.frame_locals : start + layout.frame_locals + size]
        return frame[layout.frame_instruction :][:4] + variables

    def _checked_code(self, address: int) -> _Code:
        layout = self._layout
        content = memoryview(self._read(address, layout.code_lines + WORD))
        words, halves = content.cast("Q"), content.cast("I")
        if words[layout.header // WORD - 1] != self._python.code_type:
            raise UnreadableError(_CHANGED)
        identity = (
            words[layout.code_file // WORD],
            words[layout.code_name // WORD],
            words[layout.code_lines // WORD],
            halves[layout.code_first_line // 4],
        )
        code = self._codes.get(address)
        if code is None or code.identity != identity or self._has_other_names(code):
            local_count = halves[layout.code_local_count // 4]
            code = self._read_code(address, identity, local_count)
            if self._has_other_names(code) or self._is_freed(code, address):
                raise UnreadableError(_CHANGED)
            self._codes[address] = code
        code.checked_in = self._generation
        return code

    def _read_code(self, address: int, identity: tuple[int, ...], local_count: int) -> _Code:
        heap, layout = self._python.heap(), self._layout

        def text(offset: int) -> str:
            if (string := heap.string(heap.number(address + offset))) is None:
                raise UnreadableError(_CHANGED)
            return string

        first_line = heap.number(address + layout.code_first_line, 4)
        table = heap.byte_string(heap.number(address + layout.code_lines))
        name, shown_line = text(layout.code_name), max(first_line, 0)
        qualified_name = text(layout.code_qualified_name or layout.code_name)
        function = Frame(text(layout.code_file), shown_line, name, qualified_name, shown_line)
        line_table = lines.LineTable(layout.minor, table, first_line)
        may_be_brief = name == "<module>" or _is_generated(function.file)
        return _Code(identity, function, line_table, local_count, may_be_brief)

    def _has_other_names(self, code: _Code) -> bool:
        """The names of generated code are freed with it, so even their addresses come again."""
        if not _is_generated(code.function.file):
            return False
        names = map(self._python.heap().string, code.identity[:2])
        return (*names,) != (code.function.file, code.function.function)

    def _is_freed(self, code: _Code, address: int) -> bool:
        """Freed code looks whole, but the allocator has put a pointer over its reference count."""
        if self._layout.is_free_threaded or not _is_generated(code.function.file):
            return False
        return not 0 < int.from_bytes(self._read(address, WORD), "little") <= _LOW_HALF

    def _frame(self, code: _Code, address: int, instruction: int, copy: int) -> Frame | None:
        if (function := code.function).file in _HIDDEN_FILES:
            return None
        offset = self._offset_in_bytecode(self._python.heap(), address, instruction, copy)
        # Some instructions, such as the jump at the end of a loop, have no line.
        line = max(code.line_table.line_at(offset) or function.line, 0)
        key = (function.file, function.qualified_name, function.first_line, line)
        return self._frames.setdefault(key, replace(function, line=line))

    def _offset_in_bytecode(self, heap: Heap, code: int, instruction: int, copy: int) -> int:
        """A frame that has not begun to run stands one instruction before its code."""
        layout = self._layout
        if layout.instruction_scale:
            return 0 if instruction == _LOW_HALF else instruction * layout.instruction_scale
        start = code + layout.code_bytecode
        if layout.code_bytecode_copies:  # Without a GIL, each thread specialises its own copy.
            start = heap.number(heap.number(code + layout.code_bytecode_copies) + (copy + 1) * WORD)
        if not -lines.UNIT <= instruction - start <= heap.field(code, 0) * lines.UNIT:
            raise UnreadableError(_CHANGED)
        return max(instruction - start, 0)


def _is_generated(file: str) -> bool:
    return not (file.endswith(".py") or file.startswith("<frozen ") or file in _HIDDEN_FILES)
