"""The parts of a snapshot, checked against its limits."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.steps import Phase, phases_in
from liveprof.errors import LiveprofError
from liveprof.formats.importers import plain_pickle
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.events.core import SourceLine
from liveprof.protocol.events.stacks import StackFrame

MAX_SIZE = 256 << 20
MAX_ENTRIES = 1_000_000  # The limit is for the history and the blocks together.
MAX_DEVICES = 256
MAX_FRAMES = 512
MAX_LINES = 16_384
MAX_NAME = 1024

_Size = Annotated[int, msgspec.Meta(ge=0, le=2**42)]
_Address = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Block(msgspec.Struct):
    size: _Size
    state: str
    address: _Address | None = None
    frames: Any = None
    history: Any = None  # Before PyTorch 2.1, the frames are in here.

    @property
    def is_live(self) -> bool:
        """One that awaits its free is still in use by another stream."""
        return self.state != "inactive"


class Segment(msgspec.Struct):
    address: _Address
    total_size: _Size
    blocks: list[Block]
    device: Annotated[int, msgspec.Meta(ge=0, lt=MAX_DEVICES)] = 0
    is_expandable: bool = False
    segment_pool_id: tuple[int, int] = (0, 0)


class Entry(msgspec.Struct):
    action: str
    size: _Size = 0
    addr: _Address = 0
    time_us: Annotated[int, msgspec.Meta(ge=0, le=2**52)] = 0
    frames: Any = None


class Snapshot(msgspec.Struct):
    segments: list[Segment]
    device_traces: Annotated[list[list[Entry]], msgspec.Meta(max_length=MAX_DEVICES)] = []


def load(stream: Stream) -> Snapshot:
    data = plain_pickle.loads(
        stream.whole(MAX_SIZE, "a memory snapshot"), stream.name, stream.progress
    )
    data = {"segments": data} if isinstance(data, list) else data  # From `memory_snapshot()`.
    if _entry_count(data) > MAX_ENTRIES:
        raise LiveprofError(
            f"{stream.name} has over {MAX_ENTRIES:,} blocks and entries, which is the limit. Give "
            "`_record_memory_history` a lower `max_entries`."
        )
    try:
        return msgspec.convert(data, Snapshot)
    except msgspec.ValidationError as error:
        raise LiveprofError(f"{stream.name} is not a whole memory snapshot: {error}.") from None


def _entry_count(data: object) -> int:
    """In a pickle, any number of segments can share one long list. So this is checked first."""
    segments = _list_at(data, "segments")
    blocks = (_list_at(each, "blocks") for each in segments)
    lists = (*blocks, *_list_at(data, "device_traces"), segments)
    return sum(len(each) for each in lists if isinstance(each, list))


def _list_at(data: object, key: str) -> list[Any]:
    value = data.get(key) if isinstance(data, dict) else None
    return value if isinstance(value, list) else []


class Lines:
    """Numbers the lines that allocate: of each stack, the innermost that is the user's own."""

    def __init__(self) -> None:
        self._ids: dict[tuple[SourceLine, Phase], int] = {}
        self._by_stack: dict[tuple[int, ...], int] = {}
        self._by_list: dict[int, int] = {}

    def definitions(self) -> list[SourceLine]:
        return [line._replace(id=number) for (line, _), number in self._ids.items()]

    def phases(self) -> dict[int, Phase]:
        return {number: phase for (_, phase), number in self._ids.items()}

    def of_block(self, block: Block) -> int:
        earlier = block.history[0] if isinstance(block.history, list) and block.history else None
        return self.of(block.frames or _list_at(earlier, "frames"))

    def of(self, frames: object) -> int:
        """The snapshot keeps its frames alive and shares equal ones, so their ids can be keys."""
        if not isinstance(frames, list) or not frames:
            return 0
        if id(frames) not in self._by_list:
            stack = tuple(map(id, frames[:MAX_FRAMES]))
            if (number := self._by_stack.get(stack)) is None:
                number = self._number(_python_frames(frames[:MAX_FRAMES]))
                if len(self._by_stack) < MAX_LINES:
                    self._by_stack[stack] = number
            self._by_list[id(frames)] = number
        return self._by_list[id(frames)]

    def _number(self, frames: list[StackFrame]) -> int:
        if not frames:
            return 0
        innermost = frames[0]
        own = next((each for each in frames if is_users_file(each.file)), innermost)
        beneath = () if own is innermost else innermost[1:4]
        key = SourceLine(0, *own[1:4], *beneath), phases_in(frames)[0] or Phase.OTHER
        if len(self._ids) == MAX_LINES:
            return self._ids.get(key, 0)
        return self._ids.setdefault(key, len(self._ids) + 1)


def _python_frames(frames: Iterable[object]) -> list[StackFrame]:
    """They come innermost first, and by default among those of C++."""
    found = []
    for frame in frames:
        match frame:
            case {"filename": str(file), "line": int(line), "name": str(name)}:
                if 0 <= line < 2**31 and file.endswith((".py", ">")):
                    found.append(StackFrame(0, _text(file), line, _text(name), _text(name), 0))
    return found


def _text(name: str) -> str:
    """A pickle can hold half of a surrogate pair, which a recording cannot."""
    return name[:MAX_NAME].encode(errors="replace").decode()
