"""The built-in simulator's timing and configurations."""

import codecs
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.errors import LiveprofError
from liveprof.simulator import config, npu
from liveprof.simulator.onnx import onnx_model
from liveprof.simulator.resnet import resnet18
from tests.support.made_up.simulation import SMALL_NPU, Run, node, saved_model, small_npu

ONNXIM_CYCLES = {"tpuv4": 459_951, "8x8": 33_851_374}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("simulator")


def npu_called(name, folder):
    return config.load(None) if name == "tpuv4" else small_npu(folder)


def gemm(folder, rows, depth, columns):
    weights = {"w": [depth, columns], "b": [columns]}
    path = saved_model(folder / "gemm.onnx", [node("Gemm", "x w b")], {"x": [rows, depth]}, weights)
    return onnx_model.load(path, {})


@pytest.mark.parametrize("name", ONNXIM_CYCLES)
def test_the_built_in_resnet_moves_everything_and_is_near_onnxim(name, folder):
    run = Run(resnet18(), npu_called(name, folder))
    assert run.cycles == pytest.approx(ONNXIM_CYCLES[name], rel=0.25)
    assert run.not_moved_in_full() == set()
    assert len(run.pushes) <= 30_000
    parameters = {each for each in run.sizes if each.endswith((".weight", ".bias"))}
    # torchvision's count, less one number for each channel of the folded batch norms.
    assert sum(map(run.sizes.get, parameters)) == (11_689_512 - 4800) * run.hardware.element_bytes
    assert set(run.live.values()) == parameters | {"output"}


@pytest.mark.parametrize(("side", "cycles"), [(512, 9399), (1024, 26_071)])
def test_gemms_are_near_onnxim(side, cycles, folder):
    assert Run(gemm(folder, side, side, side)).cycles == pytest.approx(cycles, rel=0.2)


def test_loads_hide_behind_compute_and_cores_share_the_work(folder):
    model, passes = gemm(folder, 512, 256, 128), 512 * (256 // 8) * (128 // 8)
    one = Run(model, small_npu(folder))
    assert one.busy == {0: passes + 4 * 8 - 3}
    in_dram = sum(size for _, size, _ in one.pushes) / 6.4
    assert passes < one.cycles < passes + in_dram / 10
    four = Run(model, small_npu(folder, num_cores=4, dram_channels=16))
    assert len(four.busy) == 4
    assert four.cycles == pytest.approx(one.cycles / 4, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "bytes_a_cycle"),
    [
        ({}, 6.4),
        ({"dram_channels": 4}, 12.8),
        ({"dram_nbl": 8}, 3.2),
        ({"dram_freq": 200}, 3.2),
        ({"dram_type": "simple", "dram_latency": 10, "dram_freq": 50}, 3.2),
    ],
)
def test_a_product_with_one_row_takes_what_its_weights_take(changes, bytes_a_cycle, folder):
    hardware = small_npu(folder, core_width=64, core_height=64, **changes)
    run = Run(gemm(folder, 1, 1024, 1024), hardware)
    assert run.cycles == pytest.approx(1024**2 / bytes_a_cycle, rel=0.03)


def test_a_large_transfer_is_spread_over_time_and_the_channels(folder):
    run = Run(gemm(folder, 1, 4096, 4096))
    cells = Counter()
    for cycle, size, channel in run.pushes:
        cells[4 * cycle // run.cycles, channel] += size
    assert len(cells) == 4 * 16
    assert max(cells.values()) < 2 * min(cells.values())


def test_a_smaller_accumulator_means_reading_again(folder):
    model = gemm(folder, 256, 64, 256)
    roomy, tight = (Run(model, small_npu(folder, accum_spad_size=size)) for size in (512, 16))
    assert roomy.bytes_read("w") == 64 * 256
    assert tight.bytes_read("w") >= 4 * 64 * 256


def test_the_vector_units_latencies_count(folder):
    path = saved_model(folder / "softmax.onnx", [node("Softmax", "x")], {"x": [64, 256]})
    fast, slow = (
        Run(onnx_model.load(path, {}), small_npu(folder, exp_latency=each)) for each in (1, 101)
    )
    assert slow.busy[0] - fast.busy[0] == 64 * 100


@given(
    sizes=st.tuples(*[st.integers(1, 12)] * 5),
    window=st.tuples(*[st.integers(1, 3)] * 4),
    array=st.tuples(*[st.sampled_from([2, 5, 8])] * 3),
)
def test_any_convolution_on_any_npu_moves_everything(sizes, window, array, folder):
    (inputs, outputs, groups, rows, columns), (batch, kernel, stride, dilation) = sizes, window
    conv = node(
        "Conv", "x w b", group=groups, strides=[stride, 1], dilations=[1, dilation], pads=[3] * 4
    )
    image = {"x": [batch, inputs * groups, rows, columns]}
    weights = {"w": [outputs * groups, inputs, kernel, kernel], "b": [outputs * groups]}
    model = onnx_model.load(saved_model(folder / "conv.onnx", [conv], image, weights), {})
    changes = dict(zip(("num_cores", "core_height", "core_width"), array, strict=True))
    run = Run(model, small_npu(folder, spad_size=1, accum_spad_size=2, **changes))
    assert run.not_moved_in_full() == set()
    assert stride > 1 or run.is_read_in_full("x")
    assert sum(run.busy.values()) * array[1] * array[2] >= run.sizes["y"] * inputs * kernel**2


def test_what_is_too_large_is_refused_before_any_call(folder):
    with pytest.raises(LiveprofError, match=r"tile steps.*Gemm.*limit is 500,000"):
        npu.simulate(gemm(folder, 10**6, 10**6, 10**6), config.load(None), None)
    with pytest.raises(LiveprofError, match=r"No tile of conv1 fits.*accum_spad_size"):
        npu.simulate(resnet18(), small_npu(folder, core_width=4096), None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_with_a_section_for_each_core(encoding, folder):
    cores = {"core_0": SMALL_NPU, "core_1": SMALL_NPU}
    values = SMALL_NPU | {"num_cores": 2, "core_width": 99, "core_config": cores}
    (folder / "cores.json").write_bytes(codecs.encode(json.dumps(values), encoding))
    assert config.load(folder / "cores.json") == small_npu(folder, num_cores=2)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"num_cores": 10**9}, "num_cores is 1000000000. Make it a whole number from 1 to 256"),
        ({"precision": "2"}, 'precision is "2"'),
        ({"Precision": 4}, "'Precision' is given twice"),
        ({"precision": True}, "precision is true"),
        ({"dram_freq": 0}, "dram_freq is 0"),
        ({"dram_freq": float("nan")}, "dram_freq is NaN"),
        ({"core_type": "systolic_os"}, 'Make it "systolic_ws"'),
        ({"core_config": {"core_0": {}}}, "core_config.core_0.core_height is missing"),
        (
            {
                "num_cores": 2,
                "core_config": {"core_0": SMALL_NPU, "core_1": SMALL_NPU | {"core_width": 4}},
            },
            "all cores must be alike",
        ),
    ],
)
def test_a_bad_field_is_named(changes, complaint, folder):
    with pytest.raises(LiveprofError, match=rf"npu\.json.*{complaint}"):
        small_npu(folder, **changes)


def test_fields_with_no_effect_are_named_and_case_does_not_matter(folder):
    values = {name.upper(): value for name, value in SMALL_NPU.items()}
    (folder / "typed.json").write_text(json.dumps(values | {"dram_req_sise": 64, "icnt_freq": 1}))
    notices = []
    assert config.load(folder / "typed.json", notices) == small_npu(folder)
    assert notices == [
        "These fields of typed.json have no effect here: dram_req_sise (is it dram_req_size?), "
        "icnt_freq."
    ]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        pytest.param(b"", "is not JSON", id="empty"),
        pytest.param(b"\xff\xff\xff", "is not JSON", id="binary"),
        pytest.param(b"[" * 100_000, "is not JSON", id="deep"),
        pytest.param(b"[]", "holds no JSON object", id="list"),
        pytest.param(b" " * (2 << 20), "is over 1 MiB", id="large"),
    ],
)
def test_a_file_that_is_no_configuration(content, complaint, tmp_path):
    with pytest.raises(LiveprofError, match="Cannot read"):
        config.load(tmp_path / "bad.json")
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(LiveprofError, match=complaint):
        config.load(tmp_path / "bad.json")


@given(
    field=st.sampled_from([*SMALL_NPU, "core_config", "dram_type", "dram_nbl", "dram_req_size"]),
    value=st.integers(0, 300) | st.floats() | st.text() | st.none() | st.lists(st.integers()),
)
def test_any_configuration_is_simulated_or_refused(field, value, folder):
    model = resnet18()
    del model.layers[:-2]
    try:
        run = Run(model, small_npu(folder, **{field: value}))
    except LiveprofError as error:
        complaint = str(error)
    else:
        complaint = None
        assert run.is_read_in_full("fc.weight")
    assert complaint is None or field in complaint or "No tile" in complaint
