"""The detection network in sparsight's engine and in PyTorch, on one thread.

python benchmarks/network_engine.py
"""

import numpy as np
import torch
from common import print_header, print_row, time_job
from threadpoolctl import threadpool_limits
from torch.nn import functional

from sparsight.neural.network import Layer
from sparsight.recognition.detectors.pretrained.network import _ARCHITECTURE, Network
from sparsight.recognition.detectors.pretrained.weights import load_weights

KERNEL_SIZES = {Layer.STEM: 4, Layer.RESIDUAL: 3, Layer.DOWNSAMPLE: 2}


def convert_parameters(parameters):
    converted = []
    for (layer, _), matrix in zip(_ARCHITECTURE, parameters, strict=True):
        size, matrix = KERNEL_SIZES.get(layer, 1), torch.tensor(matrix.astype(np.float32))
        if size == 1:  # PyTorch's pixel shuffle has the subpixel index last.
            matrix = matrix.reshape(len(matrix), 4, -1).transpose(1, 2).flatten(1)
        weight = matrix[:-1].reshape(size, size, -1, matrix.shape[1]).permute(3, 2, 0, 1)
        weight = weight.contiguous(memory_format=torch.channels_last)
        converted.append((weight.requires_grad_(), matrix[-1].clone().requires_grad_()))
    return converted


def run_torch_network(parameters, images):
    state = skip = torch.from_numpy(images).permute(0, 3, 1, 2)
    for (layer, _), weights in zip(_ARCHITECTURE, parameters, strict=True):
        if layer is Layer.STEM:
            state = functional.conv2d(state, *weights, stride=2, padding=1)
        elif layer is Layer.RESIDUAL:
            state = state + functional.conv2d(state.relu(), *weights, padding=1)
        elif layer is Layer.DOWNSAMPLE:
            skip, state = state, functional.conv2d(state.relu(), *weights, stride=2)
        else:
            state = functional.pixel_shuffle(functional.conv2d(state.relu(), *weights), 2)
            state = state + skip if layer is Layer.UPSAMPLE else state
    return state.permute(0, 2, 3, 1)


def main():
    torch.set_num_threads(1)
    network, parameters = Network(load_weights()), convert_parameters(load_weights())
    line, batch = (
        np.random.default_rng(0).standard_normal(shape, np.float32)
        for shape in ((1, 512, 96, 3), (8, 64, 40, 3))
    )

    def compute_gradients():
        tape = []
        network.backward(tape, network.forward(batch, tape))

    predict = torch.no_grad(run_torch_network)
    np.testing.assert_allclose(network.forward(line), predict(parameters, line), atol=0.01)
    jobs = {
        "forward, 512 x 96": (lambda: network.forward(line), lambda: predict(parameters, line)),
        "gradients, 8 x 64 x 40": (
            compute_gradients,
            lambda: run_torch_network(parameters, batch).square().sum().backward(),
        ),
    }
    print_header("job", "sparsight, ms", f"PyTorch {torch.__version__}, ms")
    with threadpool_limits(1):
        for name, pair in jobs.items():
            print_row(name, *(1e3 * time_job(job, 15)[0] for job in pair))


if __name__ == "__main__":
    main()
