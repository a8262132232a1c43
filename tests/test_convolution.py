import jax
import numpy as np
import pytest

from tada_jax.models import winograd
from tada_jax.models.convolution import convolve


def by_definition(x, kernel, stride, dilation, padded):
    margins = [((kernel.shape[1] - 1) // 2 * dilation * padded,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, margins, None, (dilation,) * 2, ("NHWC", "OHWI", "NHWC")
    )


def with_gradients(function, x, kernel):
    y, pull_back = jax.vjp(function, x, kernel)
    return y, *pull_back(np.random.default_rng(1).normal(size=y.shape).astype("f4"))


@pytest.mark.parametrize(
    ("shape", "stride", "dilation", "padded", "is_winograd"),
    [
        ((2, 12, 13, 64), 1, 1, True, True),
        ((1, 23, 18, 64), 1, 2, True, True),
        ((3, 5, 24, 64), 1, 4, True, True),  # tiles of two and three, and subgrids of one row
        ((4, 9, 8, 64), 1, 1, False, True),
        ((1, 9, 9, 64), 1, 2, True, False),
        ((2, 9, 8, 12), 1, 1, False, False),
        ((2, 9, 8, 20), 2, 1, True, False),
    ],
)
def test_each_form_gives_the_convolution_and_its_gradients(
    shape, stride, dilation, padded, is_winograd, monkeypatch
):
    calls, original = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *a: calls.append(a) or original(*a))
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=own).astype("f4") for own in (shape, (72, 3, 3, shape[-1])))
    ours, expected = (
        jax.jit(with_gradients, static_argnums=0)(function, x, kernel)
        for function in (
            lambda x, k: convolve(x, k, "cpu", stride, dilation, padded),
            lambda x, k: by_definition(x, k, stride, dilation, padded),
        )
    )
    assert bool(calls) == is_winograd
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * wanted.std())
