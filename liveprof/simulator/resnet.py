"""ResNet-18 for one image of 224 by 224, with its batch norms and ReLUs fused as for inference."""

from typing import NamedTuple

from liveprof.simulator.model import Axis, Layer, MatrixWork, Model, Tensor, VectorWork, ceil_div

_CLASSES = 1000


class _Image(NamedTuple):
    tensor: Tensor
    channels: int
    side: int


def resnet18() -> Model:
    model = Model()
    image = _image(model, "input", 3, 224)
    image = _conv(model, "conv1", image, 64, kernel=7, stride=2, has_relu=True)
    pooled = _image(model, "maxpool.output", image.channels, image.side // 2)
    windows = VectorWork(pooled.tensor.elements * 3 * 3, ("add",))
    model.layers.append(Layer("maxpool", windows, (image.tensor,), (pooled.tensor,)))
    image = pooled
    for stage, channels in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            image = _block(model, f"layer{stage}.{block}", image, channels)

    features = model.new_tensor("avgpool.output", image.channels)
    means = VectorWork(image.channels, ("mul",), image.channels, image.side**2)
    model.layers.append(Layer("avgpool", means, (image.tensor,), (features,)))
    inputs = (features, *_parameters(model, "fc", image.channels, _CLASSES))
    logits = model.new_tensor("output", _CLASSES, is_kept=True)
    product = MatrixWork((Axis(1, 1),), image.channels, _CLASSES)
    model.layers.append(Layer("fc", product, inputs, (logits,)))
    return model


def _block(model: Model, name: str, image: _Image, channels: int) -> _Image:
    stride = channels // image.channels
    branch = _conv(model, f"{name}.conv1", image, channels, kernel=3, stride=stride, has_relu=True)
    branch = _conv(model, f"{name}.conv2", branch, channels, kernel=3, stride=1)
    if stride > 1:
        image = _conv(model, f"{name}.downsample", image, channels, kernel=1, stride=stride)
    output = _image(model, f"{name}.output", channels, branch.side)
    work = VectorWork(output.tensor.elements, ("add", "add"))
    model.layers.append(Layer(f"{name}.add", work, (branch.tensor, image.tensor), (output.tensor,)))
    return output


def _conv(
    model: Model,
    name: str,
    image: _Image,
    channels: int,
    *,
    kernel: int,
    stride: int,
    has_relu: bool = False,
) -> _Image:
    inputs = (image.tensor, *_parameters(model, name, image.channels * kernel**2, channels))
    output = _image(model, f"{name}.output", channels, ceil_div(image.side, stride))
    axis = Axis(output.side, image.side, kernel, stride)
    work = MatrixWork(
        (Axis(1, 1), axis, axis), image.channels, channels, epilogue=("add",) if has_relu else ()
    )
    model.layers.append(Layer(name, work, inputs, (output.tensor,)))
    return output


def _parameters(model: Model, name: str, inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
    return (
        model.new_tensor(f"{name}.weight", inputs * outputs, is_kept=True),
        model.new_tensor(f"{name}.bias", outputs, is_kept=True),
    )


def _image(model: Model, name: str, channels: int, side: int) -> _Image:
    return _Image(model.new_tensor(name, channels * side**2), channels, side)
