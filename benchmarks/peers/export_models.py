"""Writes the TorchScript models of `bin/bench engines` into a folder, with random weights."""

import pathlib
import sys

import torch
import torchvision


def encoder():
    """The size of MiniLM."""
    layer = torch.nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    return torch.nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)


MODELS = {
    "resnet50.pt": torchvision.models.resnet50,
    "mobilenet_v2.pt": torchvision.models.mobilenet_v2,
    "encoder.pt": encoder,
}

folder = pathlib.Path(sys.argv[1])
for name, build in MODELS.items():
    torch.manual_seed(0)
    model = build()
    if name != "encoder.pt":
        # With the initial statistics of batch normalization, activations overflow or vanish.
        with torch.no_grad():
            for _ in range(20):
                model(torch.randn(4, 3, 64, 64))
    partial = folder / "partial.pt"
    torch.jit.script(model.eval()).save(str(partial))
    partial.rename(folder / name)
