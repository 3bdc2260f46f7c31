"""A made-up night of training, whose step is 3.5 times slower in some stretches."""

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.episodes import EpisodeTracker
from liveprof.formats.recording.parts import parts_named_after
from liveprof.formats.recording.series import Destination, RecordingSeries
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import stacks as s
from tests.support.made_up import scene, stack_scene
from tests.support.made_up.scene import START

SECOND = 10**9
STEP = 8
USUAL_STEPS, SLOW_STEPS = 14, 4  # In a second.


def batches(seconds, slow=(), first=0):
    """`slow` has ranges of seconds. The run is watched from the second `first` on."""
    names = [*scene.NAMES, e.OpName(STEP, "step", "cpu", "step")]
    keyframe = Batch.of(0, START, [e.Keyframe(e.HOOKS_SCOPE, 1), e.Tick(0, 0, 0), *names])
    for each in (*scene.opening(), keyframe):
        yield Batch(0, START + first * SECOND, each.tables)
    for second in range(first + 1, first + seconds + 1):
        steps = SLOW_STEPS if any(second - 1 in each for each in slow) else USUAL_STEPS
        time, in_ops = START + second * SECOND, SECOND * steps // USUAL_STEPS
        resources = e.Resources(8, 4.0, 900 * scene.MIB)
        yield Batch.of(0, time, [e.ProcessTimes(SECOND, in_ops), resources])
        calls = scene.calls(STEP, 0, steps, 0, SECOND // (steps + 2))
        calls += scene.calls(scene.LINEAR, 0, 10 * steps, in_ops, in_ops // (10 * steps + 2))
        yield Batch.of(0, time, [e.Tick(SECOND, SECOND, 0), *calls])
        samples = [
            s.SampleRounds(SECOND, 50, 50, 0, 0, SECOND // 100),
            s.StackTime(4182, stack_scene.IN_OP, s.NATIVE, in_ops),
            s.StackTime(4182, stack_scene.TOKENIZE, s.ASLEEP, SECOND - in_ops),
        ]
        yield Batch.of(0, time, samples + stack_scene.DEFINITIONS * (second == first + 1))


def with_episodes(stream):
    """As a live monitor adds them."""
    analysis, tracker = Analysis(), EpisodeTracker()
    for batch in stream:
        analysis.add(batch)
        yield batch
        if s.SampleRounds in batch and not (batch.time - START) // SECOND % 2:
            for _, episode in tracker.look(analysis.snapshot()):
                analysis.add(noted := Batch.of(0, batch.time, [episode]))
                yield noted


def record(path, stream, seconds_a_part, *, has_episodes=False, is_killed=False, **limits):
    """The files are written now, so none is too old to keep."""
    destination = Destination(
        path, max_age=10 * seconds_a_part, has_episodes=has_episodes, **limits
    )
    series = RecordingSeries(destination)
    for batch in with_episodes(stream) if has_episodes else stream:
        series.write(batch)
        if s.SampleRounds in batch:
            series.flush()
    if not is_killed:
        series.write(Batch.of(0, batch.time, [e.Ended("detach")]))
    series.close(is_whole=not is_killed)
    series.abandon()
    return [each.path for each in parts_named_after(path)]
