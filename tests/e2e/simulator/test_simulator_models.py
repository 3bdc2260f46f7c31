"""Reading ONNX models for the built-in simulator."""

import contextlib
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.errors import LiveprofError
from liveprof.simulator.onnx import onnx_model
from tests.support.made_up.simulation import Run, node, saved_model
from tests.support.models import minilm

MICROSOFT = {"domain": "com.microsoft"}
IMAGE, TOKENS = {"x": [2, 16, 12, 12]}, {"x": [2, 10, 32]}
NORM = {"g": [16], "b": [16]}
MINILM_TABLES = {f"embeddings.{kind}_embeddings.weight" for kind in ("word", "position")}


@pytest.fixture
def load(tmp_path):
    def load(*model, dimensions=(), **more):
        return onnx_model.load(saved_model(tmp_path / "m.onnx", *model, **more), dict(dimensions))

    return load


def ones(**shapes):
    return {name: np.ones(shape, "float32") for name, shape in shapes.items()}


def session_of(path, level="DISABLE_ALL", saved_as=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    options.optimized_model_filepath, options.log_severity_level = str(saved_as), 3
    return onnxruntime.InferenceSession(path, options)


def ops_in(path):
    return {each.op_type for each in onnx.load(path).graph.node}


@pytest.mark.parametrize(
    ("op", "inputs", "weights"),
    [
        (node("Conv", "x w", group=16, auto_pad="SAME_UPPER"), IMAGE, {"w": [16, 1, 3, 3]}),
        (node("Conv", "x w", strides=[2]), TOKENS, {"w": [4, 10, 4]}),
        (node("Conv", "x w"), {"x": [1, 2, 5, 6, 7]}, {"w": [3, 2, 2, 2, 2]}),
        (node("ConvTranspose", "x w", strides=[2, 2]), IMAGE, {"w": [16, 8, 3, 3]}),
        (node("Gemm", "x w b", transA=1, transB=1), {"x": [7, 300]}, {"w": [9, 7], "b": [300, 1]}),
        (node("MatMul", "x w"), TOKENS, {"w": [32]}),
        (node("MatMul", "w x"), TOKENS, {"w": [300, 10]}),
        (node("MatMul", "x w"), TOKENS, {"w": [3, 1, 32, 5]}),
        (node("MaxPool", "x", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1), IMAGE, {}),
        (node("AveragePool", "x", kernel_shape=[2, 2]), IMAGE, {}),
        (node("GlobalAveragePool", "x"), IMAGE, {}),
        (node("ReduceMean", "x", axes=[1]), TOKENS, {}),
        (node("Add", "x w"), TOKENS, {"w": [3, 1, 1, 32]}),
        (node("Sigmoid", "x"), TOKENS, {}),
        (node("Softmax", "x", axis=1), TOKENS, {}),
        (node("LayerNormalization", "x g"), TOKENS, {"g": [32]}),
        (node("InstanceNormalization", "x g b"), IMAGE, NORM),
        (node("BatchNormalization", "x g b m v"), IMAGE, NORM | {"m": [16], "v": [16]}),
        (node("LRN", "x", size=3), IMAGE, {}),
        (node("FusedMatMul", "x w", transA=1, **MICROSOFT), TOKENS, {"w": [3, 1, 10, 7]}),
        (
            node("FusedMatMul", "x w", transBatchA=1, transBatchB=1, **MICROSOFT),
            TOKENS,
            {"w": [32, 10, 7]},
        ),
        (node("BiasGelu", "x b", **MICROSOFT), TOKENS, {"b": [32]}),
        (node("SkipLayerNormalization", "x x g", **MICROSOFT), TOKENS, {"g": [32]}),
        (node("Attention", "x w b", num_heads=4, **MICROSOFT), TOKENS, {"w": [32, 48], "b": [48]}),
        (
            node("MultiHeadAttention", "x k v", num_heads=4, **MICROSOFT),
            TOKENS,
            {"k": [2, 7, 32], "v": [2, 7, 16]},
        ),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_an_op_is_timed_and_writes_what_onnx_runtime_returns(op, inputs, weights, load, tmp_path):
    run = Run(load([op], inputs, ones(**weights)))
    (result,) = session_of(tmp_path / "m.onnx").run(None, ones(**inputs))
    assert run.sizes["y"] == 2 * result.size
    assert (run.not_moved_in_full(), run.model.notices) == (set(), [])
    assert sum(run.sizes[name] for name in run.live.values()) == 2 * (
        result.size + sum(each.size for each in ones(**weights).values())
    )
    assert run.is_read_in_full("x")
    assert run.busy


def test_groups_share_the_array_when_they_fit_it(load):
    def busy(groups, channels):
        weights = {"w": [channels, channels // groups, 1, 1]}
        model = load([node("Conv", "x w", group=groups)], {"x": [1, channels, 16, 16]}, weights)
        run = Run(model)
        return sum(run.busy.values()) - len(run.busy) * (4 * 128 - 3)

    assert [busy(groups, 512) // 256 for groups in (1, 2, 4, 512)] == [16, 8, 4, 4]


@pytest.mark.parametrize("level", ["ENABLE_EXTENDED", "ENABLE_ALL"])
def test_a_cnn_that_onnx_runtime_has_optimised(level, tmp_path):
    nodes = [
        node("Conv", "x w1", "a", name="first", pads=[1] * 4),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "c", name="second"),
        node("Add", "c b", "d"),
        node("MaxPool", "d", "e", kernel_shape=[2, 2]),
        node("GlobalAveragePool", "e", "f"),
        node("Flatten", "f", "g"),
        node("Gemm", "g w3", "h"),
        node("Tanh", "h"),
    ]
    weights = ones(w1=(20, 3, 3, 3), w2=(20, 20, 1, 1), w3=(20, 10))
    plain = saved_model(tmp_path / "plain.onnx", nodes, {"x": ["batch", 3, 32, 32]}, weights)
    session_of(plain, level, fused := tmp_path / "fused.onnx")
    assert ops_in(fused) & {"Relu", "Tanh"} == set()
    before, after = (Run(onnx_model.load(path, {"batch": 2})) for path in (plain, fused))
    assert (after.not_moved_in_full(), after.model.notices, after.sizes["y"]) == (set(), [], 40)
    assert after.cycles == pytest.approx(before.cycles, rel=0.15)


def test_minilm_as_exported_and_fused(tmp_path):
    session_of(minilm(), "ENABLE_EXTENDED", fused := tmp_path / "fused.onnx")
    assert {"BiasGelu", "FusedMatMul"} <= ops_in(fused)
    sizes = {"batch_size": 2, "sequence_length": 24}
    runs = [Run(onnx_model.load(path, sizes)) for path in (tmp_path / minilm(), fused)]
    for run in runs:
        assert run.model.notices == []
        # Of an embedding table, only the rows that are looked up.
        assert run.not_moved_in_full() == MINILM_TABLES
        assert run.bytes_read("embeddings.word_embeddings.weight") == 2 * 24 * 384 * 2
        assert run.sizes["last_hidden_state"] == 2 * 24 * 384 * 2
        assert sum(run.sizes[each] for each in run.live.values()) > 2 * 22_500_000
    assert runs[1].cycles < runs[0].cycles


def test_fused_embeddings_read_only_their_rows(load):
    embed = node("EmbedLayerNormalization", "x - words places - g b", "y mask", **MICROSOFT)
    weights = {"words": [1000, 16], "places": [64, 16], **NORM}
    run = Run(load([embed], {"x": [1, 5]}, weights))
    assert (run.bytes_read("words"), run.bytes_read("g"), run.sizes["y"]) == (160, 32, 160)


@pytest.mark.parametrize("opset", [11, 17])
def test_computed_shapes_are_followed_and_take_no_time(opset, load):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape first", "rows"),
        node("Concat", "rows rest", "wanted", axis=0),
        node("Reshape", "x wanted", "flat"),
        node("MatMul", "flat w"),
    ]
    weights = {"first": np.array([0]), "rest": np.array([-1]), "w": [320, 3]}
    run = Run(load(nodes, TOKENS, weights, opset=opset))
    assert (list(run.layers), run.sizes) == (["MatMul"], {"x": 1280, "w": 1920, "y": 12})


def test_dynamic_dimensions_are_given_or_assumed(load):
    model = [node("Relu", "x")], {"x": ["n", "tokens", None]}
    assumed = load(*model, dimensions={"x:2": 3})
    assert assumed.notices == ["Assumed n=1, tokens=128. Set other sizes with --dim NAME=SIZE."]
    assert Run(assumed).sizes["y"] == 128 * 3 * 2
    for dimensions, complaint in [
        ({"token": 1}, r"called token\. It has n, tokens, x:2"),
        ({"n": -1}, "n cannot be -1"),
        ({"n": 10**30}, "n cannot be"),
        ({"n": 1 << 31}, "elements, the limit"),
    ]:
        with pytest.raises(LiveprofError, match=complaint):
            load(*model, dimensions=dimensions)


def test_an_op_that_cannot_be_timed_is_named_and_its_traffic_counted(load):
    nodes = [node("Hardmax", "x", "a"), node("Relu", "a", "b", domain="acme"), node("Tanh", "b")]
    run = Run(load(nodes, TOKENS, declared={"b": TOKENS["x"]}))
    (notice,) = run.model.notices
    assert "Cannot time Hardmax (1 node), acme.Relu (1 node)" in notice
    assert run.layers["Hardmax/not timed"] > 0
    assert run.not_moved_in_full() == set()


def test_ops_after_an_unknown_shape_are_named_or_refused(load):
    start = [node("Relu", "x", "a"), node("NonZero", "a", "b", name="find")]
    (notice,) = load([*start, node("Neg", "b")], TOKENS).notices
    assert "Cannot time NonZero (1 node), Neg (1 node)" in notice
    with pytest.raises(LiveprofError, match=r"MatMul.*cannot be inferred past find \(NonZero\)"):
        load([*start, node("MatMul", "b b")], TOKENS)


@pytest.mark.parametrize(
    ("op", "inputs", "complaint"),
    [
        (node("MatMul", "x x"), TOKENS, "Cannot simulate MatMul .*dimensions"),
        (node("MatMul", "x x"), {"x": None}, "past the input x"),
        (node("Add", "x nothing"), TOKENS, "its input nothing"),
        (node("Conv", "x x", strides=[0, 0]), IMAGE, "strides must be positive"),
        (node("Hardmax", "x"), TOKENS, "no op that liveprof can time. Cannot time Hardmax"),
    ],
)
def test_a_bad_model_is_refused(op, inputs, complaint, load):
    with pytest.raises(LiveprofError, match=complaint):
        load([op], inputs)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "is empty"),
        (b'{"num_cores": 4}', "is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_model(content, complaint, tmp_path):
    with pytest.raises(LiveprofError, match="Cannot read"):
        onnx_model.load(tmp_path / "bad.onnx", {})
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(LiveprofError, match=complaint):
        onnx_model.load(tmp_path / "bad.onnx", {})


def test_without_onnx_the_error_says_to_install_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(LiveprofError, match="pip install onnx"):
        load([node("Relu", "x")], TOKENS)


@pytest.fixture(scope="module")
def sound_model(tmp_path_factory):
    nodes = [
        node("Conv", "x w", "a", group=2, strides=[2, 2], pads=[1] * 4),
        node("MaxPool", "a", "b", kernel_shape=[2, 2]),
        node("Abs", "s", "t"),
        node("Reshape", "b t", "c"),
        node("FusedMatMul", "c v", "d", transB=1, **MICROSOFT),
        node("Softmax", "d", axis=1),
    ]
    weights = {"w": [4, 8, 3, 3], "v": [3, 100], "s": np.array([2, 100])}
    return saved_model(tmp_path_factory.mktemp("damage") / "sound.onnx", nodes, IMAGE, weights)


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), max_size=3))
def test_a_damaged_model_is_simulated_or_refused(sound_model, damage):
    content = bytearray(sound_model.read_bytes())
    for position, byte in damage:
        content[position % len(content)] = byte
    (path := sound_model.with_name("damaged.onnx")).write_bytes(content)
    with contextlib.suppress(*[LiveprofError] * bool(damage)):
        run = Run(onnx_model.load(path, {}))
        assert run.cycles > 0
        assert all(isinstance(name, str) for name in [*run.sizes, *run.layers])
