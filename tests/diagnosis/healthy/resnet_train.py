"""Train a small ResNet on in-memory images with random flips."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)


def conv_bn(inputs, outputs, kernel, stride=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = conv_bn(inputs, outputs, 3, stride)
        self.second = conv_bn(outputs, outputs, 3)
        self.skip = nn.Identity() if stride == 1 else conv_bn(inputs, outputs, 1, stride)

    def forward(self, x):
        return torch.relu(self.second(torch.relu(self.first(x))) + self.skip(x))


def main():
    body = [conv_bn(3, 32, 3), nn.ReLU(), Block(32, 32, 1), Block(32, 64, 2), Block(64, 128, 2)]
    model = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
    opt = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    images = torch.randint(256, (8192, 3, 32, 32), dtype=torch.uint8)
    loader = DataLoader(TensorDataset(images, torch.randint(10, (8192,))), 16, shuffle=True)
    for epoch in range(10**9):
        for step, (x, y) in enumerate(loader):
            x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(-1), x) / 255
            opt.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            opt.step()
            if epoch == 0 and step == 2:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
