"""Writes the small models of AssignTest into the working folder. Needs torch and safetensors."""

import io
import zipfile

import torch
from safetensors.torch import save_file
from torch import nn


class Awkward(nn.Module):
    """Has tied, strided, BF16 and scalar parameters, and running statistics."""

    def __init__(self):
        super().__init__()
        self.first = nn.Parameter(torch.zeros(2, 3).t())
        self.tied = self.first
        self.narrow = nn.Parameter(torch.zeros(2, dtype=torch.bfloat16))
        self.gamma = nn.Parameter(torch.tensor(0.0))
        self.register_buffer("running_mean", torch.zeros(2))

    def forward(self, x):
        return (x @ self.first + x @ self.tied + self.narrow.float()) * self.gamma - self.running_mean


def save_script(module, path):
    """Leaves out the debugging records, which hold this machine's paths."""
    whole = io.BytesIO()
    torch.jit.save(module, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(name), source.read(name))


save_script(torch.jit.script(Awkward().eval()), "awkward.pt")

torch.manual_seed(1)
network = nn.Sequential(
    nn.Conv2d(1, 2, 3),
    nn.BatchNorm2d(2),
    nn.ReLU(),
    nn.Flatten(),
    nn.Sequential(nn.Linear(8, 4), nn.LayerNorm(4)),
).eval()
for tensor in network.state_dict().values():
    if tensor.is_floating_point():
        tensor.add_(torch.rand_like(tensor) / 2)
checkpoint = network.bfloat16().state_dict()
image = torch.rand(1, 1, 4, 4)
checkpoint |= {"input": image, "output": network.float()(image).detach()}
save_file(checkpoint, "sequential-bf16.safetensors")
