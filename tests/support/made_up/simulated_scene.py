"""The built-in ResNet-18 as batches. With no process, what is drawn from it is repeatable."""

import functools

from liveprof.formats.importers.simulators.address_map import AddressMap, Allocation
from liveprof.formats.importers.simulators.simulation_counter import SimulationCounter
from liveprof.protocol.events import simulation as sim
from liveprof.simulator import config, npu, resnet

PUSHES_A_TICK = 24


class _Sink:
    def __init__(self, slowdown):
        self.counter, self.batches = SimulationCounter("resnet18", "simulator"), []
        self.counter.awaits_pops = True
        self._slowdown, self._pushes = slowdown, 0
        self._live, self._map = {}, AddressMap([])

    def tensor(self, cycle, id, name, address, size):
        self._live[id] = sim.DramTensor(id, id, name, address, size, cycle * self._slowdown, None)
        self._note(self._live[id])

    def release(self, cycle, id):
        self._note(self._live.pop(id)._replace(released=cycle * self._slowdown))

    def _note(self, tensor):
        self.counter.events.append(tensor)
        self._map = AddressMap([Allocation(*each[1:5]) for each in self._live.values()])

    def push(self, cycle, address, size, is_write, core, channel):
        serial = list(self._live)[self._map.index_at(address, 0)]
        request = sim.Request(
            cycle * self._slowdown, None, is_write, address, serial, core, channel
        )
        self.counter.push(request, size)
        self._pushes += 1
        if not self._pushes % PUSHES_A_TICK:
            self.batches += self.counter.tick()

    def pop(self, cycle, address, is_write):
        self.counter.pop(cycle * self._slowdown, address, is_write)

    def begin_layer(self, cycle, name):
        self.counter.open_layers[name] = cycle * self._slowdown

    def end_layer(self, cycle, name):
        self.counter.add_layer(name, self.counter.open_layers.pop(name), cycle * self._slowdown)

    def core_busy(self, cycle, core, cycles):
        self.counter.events.append(sim.CoreTime(core, cycles))


@functools.cache
def batches(slowdown=1):
    npu.simulate(resnet.resnet18(), config.load(None), sink := _Sink(slowdown))
    return (*sink.batches, *sink.counter.finish([]))
