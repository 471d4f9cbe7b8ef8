"""From a PyTorch module to cycles. Needs the extra `[import]`, torch and onnxscript."""

import torch

import snitch_backend

net = torch.nn.Sequential(torch.nn.Linear(64, 96), torch.nn.GELU(), torch.nn.Linear(96, 10)).eval()
x = torch.randn(8, 64)
torch.onnx.export(net, (x,), "net.onnx", verbose=False)
run = snitch_backend.compile("net.onnx").run(x.numpy())
torch.testing.assert_close(torch.tensor(run.results[0]), net(x))
print(f"{run.cycles:,} cycles, FPUs {run.fpu_utilization:.0%} busy")
