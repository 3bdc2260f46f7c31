"""Finding models, and naming the modules that ops work for."""

import pytest

from tests.support.commands import Recording, by_name
from tests.support.watching import Watching


def tensor_names(report):
    return {tensor["name"] for tensor in report["tensors"]}


@pytest.mark.exhaustive
def test_distilgpt2(start):
    target = start("generate", env={"OMP_NUM_THREADS": "1"})  # Or a busy core stalls any op.
    unwatched = target("generate", 40)
    with Recording(target.pid) as recording:
        assert target("generate", 40) == unwatched
    report = recording.report

    with_module = sum(module["self"] for module in report["modules"])
    assert 0.9 <= with_module / sum(op["self"] for op in report["ops"]) <= 1
    modules = by_name(report["modules"])
    assert {
        "transformer.h.5.mlp.c_fc",
        "transformer.h.5.mlp.act",
        "transformer.wte",
        "lm_head",
    } <= modules.keys()

    addmm = by_name(report["ops"])["aten::addmm"]
    assert addmm["calls"] == 40 * 6 * 4
    assert {sample["tensors"][2]["shape"][0] for sample in addmm["inputs"]} <= {768, 3072}
    assert addmm["inputs"][0]["tensors"][0]["dtype"] == "float32"

    largest = report["tensors"][0]
    assert largest["name"] == "transformer.wte.weight = lm_head.weight"
    assert (largest["shape"], largest["bytes"]) == ([50257, 768], 50257 * 768 * 4)
    assert (largest["id"], largest["age"]) == (None, None)
    assert report["processes"][0]["parameter_bytes"] == 81_912_576 * 4


def test_backward_ops_are_charged_to_their_module(start):
    target = start("training")
    with Recording(target.pid) as recording:
        target("train", 5)
    backward = by_name(recording.report["ops"])["aten::convolution_backward"]
    assert [module["name"] for module in backward["modules"]] == ["0"]


def test_a_frozen_model_in_a_threads_locals_is_found_and_nothing_is_kept_alive(start):
    target = start("hidden_model")
    with Watching(target.pid) as watching:
        watching.until(lambda r: target("ask", "run") or "encoder" in by_name(r["modules"]))
        assert "encoder.weight" in tensor_names(watching.report)
        assert target("is_scratch_alive")
        target("ask", "drop scratch")
        assert not target("is_scratch_alive")


def test_a_model_that_only_a_library_holds_is_found(start):
    target = start("hidden_model")
    target("ask", "move to a library")
    with Watching(target.pid) as watching:
        watching.until(lambda r: target("ask", "run") or "encoder.weight" in tensor_names(r))


def test_a_model_made_after_the_attach_names_its_tensors(start):
    target = start("hidden_model")
    with Watching(target.pid) as watching:
        watching.until(lambda r: target("ask", "run") or "encoder.weight" in tensor_names(r))
        target("ask", "replace")
        target("ask", "run")
        report = watching.until(
            lambda report: by_name(report["tensors"]).get("decoder.weight", {}).get("id")
        )
    assert by_name(report["tensors"])["decoder.weight"]["op"] == "aten::empty"
    assert tensor_names(report) >= {"decoder.weight", "decoder.bias"}
    assert "encoder.weight" not in tensor_names(report)


def test_what_is_read_of_parameters_and_settings_is_what_torch_says(start):
    target = start("parameters")
    with Watching(target.pid) as watching:
        report = watching.until(lambda report: report["tensors"])
    listed = {
        each["name"]: [each["dtype"], list(each["shape"]), each["bytes"]]
        for each in report["tensors"]
    }
    assert listed == target("describe")
    settings = report["processes"][0]["engine_settings"]["pytorch"]
    assert settings == {"intra-op threads": "3", "inter-op threads": "5"}
