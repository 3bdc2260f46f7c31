"""A simulator in Python, which repeats a tensor's name and leaves a layer unfinished."""

from liveprof import sim

for step in range(3):
    cycle = 100 * step
    sim.tensor(cycle, step, "cache", 4096 * step, 4096)
    sim.begin_layer(cycle, "attention 模")
    sim.push(cycle, 4096 * step + 64, 32, True, core=1, channel=3)
    sim.push(cycle, 1 << 40, 32, False, tensor=0)
    sim.pop(cycle + 40, 4096 * step + 64, True)
    sim.pop(cycle + 50, 1 << 40, False)
    sim.core_busy(cycle + 100, 1, 25)
    sim.end_layer(cycle + 100, "attention 模")
sim.pop(300, 12345, False)
sim.begin_layer(300, "unfinished")
print("done")
