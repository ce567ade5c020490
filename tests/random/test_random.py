"""The generator's published answers, its distributions, and its indifference to transforms."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import funcgrad as fg
from funcgrad import random
from funcgrad.random import reproducible
from funcgrad.random.keys import long_words, words
from funcgrad.random.threefry import threefry

KEY = random.key(7)
MANY = 50_000
SIGNIFICANCE = 1e-3

# Counter, key and result, from the known-answer file of the Random123 library.
KNOWN_ANSWERS = np.array(
    [
        [[0x00000000, 0x00000000], [0x00000000, 0x00000000], [0x6B200159, 0x99BA4EFE]],
        [[0xFFFFFFFF, 0xFFFFFFFF], [0xFFFFFFFF, 0xFFFFFFFF], [0x1CB996FC, 0xBB002BE7]],
        [[0x243F6A88, 0x85A308D3], [0x13198A2E, 0x03707344], [0xC4923A9C, 0x483DF7A0]],
    ],
    np.uint32,
)


def encipher(counter, key):
    return np.concatenate(threefry(key, counter[:1], counter[1:]))


def test_known_answers():
    for counter, key, answer in KNOWN_ANSWERS:
        np.testing.assert_array_equal(encipher(counter, key), answer, strict=True)
    counters, keys, answers = KNOWN_ANSWERS.transpose(1, 0, 2)
    np.testing.assert_array_equal(fg.jit(fg.vmap(encipher))(counters, keys), answers, strict=True)


def test_words_encipher_their_flat_index():
    for shape in [(3, 5), (3, 3001)]:
        expected = threefry(KEY, np.arange(np.prod(shape), dtype=np.uint32), np.uint32(0))
        np.testing.assert_array_equal(np.reshape(words(KEY, shape), (2, -1)), expected)


def draw_everything(key):
    return [
        random.split(key, 3),
        random.fold_in(key, -5),
        random.uniform(key),
        random.uniform(key, (5000,), np.float32, -2, 3),
        random.normal(key, (7, 9)),
        random.normal(key, 100, np.float32),
        random.randint(key, (20,), -3, 2**62),
        random.bernoulli(key, 0.3, (20,)),
        random.categorical(key, np.array([0.0, 1.0, -np.inf]), shape=(20,)),
        random.permutation(key, 20),
    ]


def test_transforms_change_no_bit():
    seeds = np.array([3, -(2**40)])
    mapped = fg.vmap(lambda seed: draw_everything(random.key(seed)))
    batches, compiled = [mapped(seeds), fg.jit(mapped)(seeds)], fg.jit(draw_everything)
    for row, seed in enumerate(seeds):
        key = random.key(int(seed))
        for found in [compiled(key), *([x[row] for x in batch] for batch in batches)]:
            for ours, plain in zip(found, draw_everything(key), strict=True):
                np.testing.assert_array_equal(ours, plain, strict=True)


def test_derived_keys_and_draws_are_all_different():
    numbers = [*range(-50, 50), 2**32, 2**32 + 1, 2**63]
    keys = [
        *random.split(KEY, 100),
        *(random.fold_in(KEY, n) for n in numbers),
        *map(random.key, numbers),
        *np.stack(words(KEY, (100,)), -1),
    ]
    assert len(np.unique(keys, axis=0)) == len(keys)
    assert random.split(KEY, (2, 3)).shape == (2, 3, 2)


def test_neighbouring_keys_are_uncorrelated():
    keys = [KEY, random.key(8), *random.split(KEY), random.fold_in(KEY, 0)]
    correlations = np.corrcoef([random.normal(key, MANY) for key in keys])
    assert np.abs(correlations - np.eye(5)).max() < 4 / np.sqrt(MANY)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_continuous_distributions(dtype):
    flat, bell = random.uniform(KEY, MANY, dtype, -1, 3), random.normal(KEY, MANY, dtype)
    assert flat.dtype == bell.dtype == dtype
    assert flat.min() >= -1 and flat.max() < 3
    assert stats.kstest(flat.astype(float), stats.uniform(-1, 4).cdf).pvalue > SIGNIFICANCE
    assert stats.kstest(bell.astype(float), stats.norm.cdf).pvalue > SIGNIFICANCE
    assert abs(stats.kurtosis(bell.astype(float))) < 0.1


def test_uniform_at_extreme_bounds():
    assert (random.uniform(KEY, 100, np.float32, 1, 1 + 2**-23) == 1).all()
    assert random.uniform(KEY, (), float, 2, 2) == 2
    wide = random.uniform(KEY, 1000, float, -1.7e308, 1.7e308) / 1.7e308
    assert stats.kstest(wide, stats.uniform(-1, 2).cdf).pvalue > SIGNIFICANCE


def test_uniform_is_differentiable_in_its_bounds():
    slopes = fg.grad(lambda a, b: random.uniform(KEY, (), float, a, b), (0, 1))(2.0, 5.0)
    np.testing.assert_allclose(slopes, [1 - random.uniform(KEY), random.uniform(KEY)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reproducible_functions_are_accurate(dtype):
    x = np.r_[np.geomspace(2.0**-63, 1, 2000), np.linspace(0.4, 1, 2000)].astype(dtype)
    angles, tolerance = (
        np.linspace(-np.pi / 2, np.pi / 2, 2000, dtype=dtype),
        4 * np.finfo(dtype).eps,
    )
    np.testing.assert_allclose(reproducible.log(x), np.log(x), tolerance, strict=True)
    np.testing.assert_allclose(reproducible.sin(angles), np.sin(angles), tolerance, strict=True)


@pytest.mark.parametrize("low, high", [(0, 1), (-3, 4), (-(2**63), 2**62), (5, 2**63 - 1)])
def test_randint_scales_128_bits_exactly(low, high):
    coarse, fine = (long_words(KEY, (200,), stream).tolist() for stream in (0, 1))
    fractions = [(a << 64) + b for a, b in zip(coarse, fine, strict=True)]
    expected = [low + (fraction * (high - low) >> 128) for fraction in fractions]
    assert random.randint(KEY, 200, low, high).tolist() == expected


def test_discrete_distributions():
    octets = random.randint(KEY, MANY, 0, 256, np.uint8)
    assert octets.dtype == np.uint8
    assert stats.chisquare(np.bincount(octets, minlength=256)).pvalue > SIGNIFICANCE
    coins = random.bernoulli(KEY, np.array([0, 0.2, 1]), (MANY, 3))
    np.testing.assert_allclose(coins.mean(0), [0, 0.2, 1], rtol=0.03)
    logits = np.array([[1000.0, 0], [1001, 2], [-np.inf, -1]])
    classes = random.categorical(KEY, logits, axis=0, shape=(MANY, 2))
    shares = [np.bincount(column, minlength=3) / MANY for column in classes.T]
    np.testing.assert_allclose(shares, special.softmax(logits, 0).T, rtol=0.05)


def test_permutations_are_uniform():
    orders = fg.vmap(lambda key: random.permutation(key, 4))(random.split(KEY, 12_000))
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(distinct) == 24 and (np.sort(distinct) == np.arange(4)).all()
    assert stats.chisquare(counts).pvalue > SIGNIFICANCE
    x = np.arange(12.0).reshape(2, 6)
    np.testing.assert_array_equal(random.permutation(KEY, x, 1), x[:, random.permutation(KEY, 6)])


def test_scalar_and_empty_shapes():
    assert type(random.normal(KEY)) is np.float64
    assert type(random.randint(KEY, (), 0, 3)) is np.int64
    assert type(random.bernoulli(KEY)) is np.bool_
    assert type(random.categorical(KEY, [0, 1])) is np.int64
    assert random.normal(KEY, (0, 3)).shape == (0, 3)
    assert random.permutation(KEY, 0).shape == (0,)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: random.normal(0, (3,)), TypeError, "random.key"),
        (lambda: random.normal(np.random.default_rng(0)), TypeError, "random.key"),
        (lambda: random.normal(random.split(KEY)), TypeError, "vmap"),
        (lambda: random.key(1.5), TypeError, "seed=1.5"),
        (lambda: random.key(2**64), TypeError, "64 bits"),
        (lambda: random.normal(KEY, (2, -1)), ValueError, "negative"),
        (lambda: random.normal(KEY, (2**17, 2**16)), ValueError, "Split the key"),
        (lambda: random.uniform(KEY, 0.5), TypeError, "as a shape"),
        (lambda: random.uniform(KEY, (3,), -1.0, 1.0), TypeError, "third argument"),
        (lambda: random.uniform(KEY, (), float, 1, 0), ValueError, "minval <= maxval"),
        (lambda: random.uniform(KEY, (), float, np.zeros(3)), ValueError, "does not broadcast"),
        (lambda: random.randint(KEY, (), 3, 3), ValueError, "empty"),
        (lambda: random.randint(KEY, (), 0, 257, np.uint8), ValueError, "does not fit"),
        (lambda: random.randint(KEY, (), 0, 2**63), OverflowError, "below 2"),
        (lambda: random.randint(KEY, (), 0.0, 3), TypeError, "minval"),
        (lambda: fg.jit(random.bernoulli)(KEY, 1.5), ValueError, "1.5 as a probability"),
        (lambda: random.categorical(KEY, [0, np.nan]), ValueError, "nan"),
        (lambda: random.categorical(KEY, [-np.inf] * 2), ValueError, "not all"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert "test_random.py:" in str(caught.value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("draw", [random.normal, random.uniform])
def test_a_large_draw_takes_little_more_than_its_own_memory(draw, dtype):
    def f(key):
        return draw(key, (1001, 999), dtype)

    tracemalloc.start()
    try:
        found, peak = f(random.key(3)), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * found.nbytes
    np.testing.assert_array_equal(found, fg.jit(f)(random.key(3)))


@pytest.mark.parametrize("draw", [random.normal, random.uniform])
def test_a_draw_that_is_worth_compiling_has_the_same_bits(draw, monkeypatch):
    expected = draw(KEY, (601, 503), np.float32)
    monkeypatch.setattr("funcgrad.random.keys._WORTH_COMPILING", 1)
    np.testing.assert_array_equal(draw(KEY, (601, 503), np.float32), expected, strict=True)
