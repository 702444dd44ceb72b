"""Each kernel against the operation of torch's that it replaces, in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from worldsweep.agents.fast.activations import gru_gates, silu
from worldsweep.agents.fast.attention import attention
from worldsweep.agents.fast.convolution import CHANNELS, add_convolution
from worldsweep.agents.fast.norm import layer_norm
from worldsweep.agents.fast.product import product


def agree(ours, theirs, *inputs):
    found = []
    for function, dtype in [(ours, torch.float32), (theirs, torch.float64)]:
        leaves = [each.to(dtype).requires_grad_() for each in inputs]
        out = function(*leaves)
        weights = torch.arange(out.numel()).sin().view(out.shape).to(dtype)
        found.append([out, *torch.autograd.grad(out, leaves, weights)])
    for got, expected in zip(*found, strict=True):
        assert (got - expected).abs().max() <= 3e-5 * (1 + expected.abs().max())


@given(
    st.tuples(*(st.integers(1, most) for most in (3, 8, 70, 70))),
    st.sampled_from([4, 9, 16]),
    st.sampled_from([None, "shared", "own"]),
    st.sampled_from([0.1, 1, 10]),
)
def test_attention(sizes, size, biased, sharpness):
    rows, heads, queries, keys = sizes
    bias = biased and -5 * torch.rand(rows if biased == "own" else 1, heads, queries, keys)
    agree(
        lambda *inputs: attention(*inputs, bias),
        lambda *inputs: functional.scaled_dot_product_attention(*inputs, biased and bias.double()),
        sharpness * torch.randn(rows, heads, queries, size),
        *torch.randn(2, rows, heads, keys, size),
    )


@given(st.integers(1, 100), st.sampled_from([3, 4, 9]), st.sampled_from([0, 30]))
def test_layer_norm(rows, vectors, offset):
    width = 8 * vectors
    agree(
        lambda *inputs: layer_norm(*inputs, 1e-5),
        lambda values, *others: functional.layer_norm(values, [width], *others),
        offset + torch.randn(2, rows, width),
        *torch.randn(2, width),
    )


@given(
    st.integers(48, 70), st.sampled_from([1, 33, 600]), st.integers(16, 50), st.tuples(*[st.booleans()] * 3)
)
def test_product(rows, terms, width, choices):
    left = torch.randn(terms, rows).T if choices[0] else torch.randn(rows, terms)
    right = torch.randn(width, terms).T if choices[1] else torch.randn(terms, width)
    bias = torch.randn(width * choices[2])
    expected = left.double() @ right.double() + (bias if len(bias) else 0)
    torch.testing.assert_close(
        product(torch.Tensor.contiguous, left, right, bias), expected.float(), rtol=0, atol=3e-4
    )


def test_product_of_a_narrow_matrix_and_a_long_one():
    left, right = torch.randn(1000, 16).T, torch.randn(1000, 192)
    found = product(torch.Tensor.contiguous, left, right)
    torch.testing.assert_close(found, (left.double() @ right.double()).float(), rtol=0, atol=1e-3)
    assert found.is_contiguous()


@given(st.integers(1, 5), st.integers(16, 50), st.sampled_from([1, 30, 1000]))
def test_activations(rows, width, scale):
    values, state, cell = (
        scale * torch.randn(rows, width),
        torch.randn(rows, width),
        torch.nn.GRUCell(width, width),
    )
    torch.testing.assert_close(silu(values), functional.silu(values))
    products = values @ cell.weight_ih.T + cell.bias_ih, state @ cell.weight_hh.T + cell.bias_hh
    torch.testing.assert_close(
        gru_gates(*products, state), cell(values, state), rtol=0, atol=1e-6 * (5 + scale)
    )
    values[0, 0] = torch.nan
    assert silu(values).isnan().sum() == 1


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_attention_does_not_hide_a_divergence(bad):
    query, key, value = torch.randn(3, 2, 2, 5, 4)
    key[1, 0, 3] = bad
    assert attention(query, key, value, None).isfinite().all(-1).all(-1).tolist() == [
        [True, True],
        [False, True],
    ]


@given(st.integers(1, 9), st.integers(1, 7), st.integers(1, 7))
def test_convolution(rows, width, height):
    def plain(start, grid, weight):
        return start + functional.conv2d(grid.permute(0, 3, 1, 2), weight, padding=1).permute(0, 2, 3, 1)

    grids, weight = torch.randn(2, rows, width, height, CHANNELS), torch.randn(CHANNELS, CHANNELS, 3, 3)
    agree(lambda start, *others: add_convolution(start + 0, *others), plain, *grids, weight)
