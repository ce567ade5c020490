"""Series and tables that meet traced values keep pandas' meaning: labels, NaN and `ddof`."""

import copy
import math
import warnings

import numpy as np
import pytest
from scipy import optimize

import funcgrad as fg
from funcgrad.errors import TracerConversionError, UnsupportedError
from tests.transforms.traceable.test_plain_code import X, assert_right

pd = pytest.importorskip("pandas")

TIMES = np.linspace(0, 2, 7)
DAYS = pd.Series(np.sin(3 * TIMES), pd.date_range("2020", periods=7))
TABLE = pd.DataFrame({"t": TIMES, "y": np.cos(2 * TIMES), "kind": np.arange(7) % 2})


def reductions(x):
    r = DAYS.where(DAYS < 0.85) - x[0] * np.exp(-x[1] * DAYS)
    assert isinstance(r, pd.Series) and r.count() == 6
    return r.std() + np.std(r) + r.abs().mean() + np.sum(r**2) + r.var(ddof=0) + r.median()


def labels(x):
    r = DAYS * x[0] - (DAYS.iloc[::-1] * x[1]).shift(1) + DAYS.mul(x[2]).iloc[2:]
    picked = r["2020-01-04"] + r.iloc[3] + r[r > -0.5].mean() + r.dropna().values[0]
    return picked + r.fillna(x[3]).cumsum().iloc[-1] + r.diff().clip(lower=-x[0]).max()


def writes(x):
    r = alias = TABLE.y * x[0]
    r[r < 0.2] = 0
    r.iloc[3] = x[1]
    r += x[2]
    r.loc[4:5] *= 2
    return np.maximum(alias, 1.4).sum() + np.trapezoid(r, TABLE.t) + r.dot(TABLE.t)


def callbacks(x):
    decay = TABLE.t.apply(lambda t: math.exp(-x[0] * t))
    return decay.mean() + TABLE.assign(m=lambda table: table.t * x[2]).m.var()


def tables(x):
    both = TABLE[["t", "y"]]
    spread = (both * x[:2]).std() + np.exp(both * x[2]).sum()
    return spread.prod() + (both @ x[2:]).std() + both.dot(x[:2]).iloc[1]


def made_inside(x):
    named = pd.Series(x, list("abcd"))
    named += pd.Series([3 * x[0], 2, x[3]]).prod() + pd.Series([x[0], 2], dtype=object).sum()
    history = pd.DataFrame([{"n": n, "value": named.b**n} for n in range(3)])
    return named["a"] * history.value.mean() + np.exp(named).sum()


def cells_and_groups(x):
    table = TABLE.copy()
    table["level"] = 1.0
    for row in range(1, 4):
        table.loc[row, "level"] = table.loc[row - 1, "level"] * x[0] + x[1]
    table.iloc[5, 3] = x[2]
    return np.sum(table.groupby("kind")["level"].mean() ** 2)


def residuals_for_scipy(x):
    fit = optimize.least_squares(lambda p: TABLE.y * x[0] - p[0] * TABLE.t, [0.0], gtol=1e-14)
    return fit.x[0] ** 2


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
@pytest.mark.parametrize(
    "f", [reductions, labels, writes, callbacks, tables, made_inside, cells_and_groups]
)
def test_gradient(f, transform):
    assert_right(transform(fg.value_and_grad(fg.traceable(f))), f, X)


def test_series_leaves_as_an_array():
    jacobian = fg.jacobian(fg.traceable(lambda a: TABLE.y - a * TABLE.t))(1.0)
    np.testing.assert_array_equal(jacobian, -TIMES)
    slope = TABLE.y @ TIMES / (TIMES @ TIMES)
    found = fg.grad(fg.traceable(residuals_for_scipy))(X)[0]
    np.testing.assert_allclose(found, 2 * X[0] * slope**2, rtol=1e-6)


def test_what_only_pandas_could_compute_is_refused():
    with pytest.raises(TracerConversionError, match=r"(?s)test_pandas.py:\d+ .*to_numpy"):
        fg.grad(fg.traceable(lambda a: (DAYS * a).rolling(3).skew().sum()))(1.0)
    with pytest.raises(TracerConversionError, match=r"(?s)test_pandas.py:\d+ .*to_numpy"):
        fg.grad(fg.traceable(lambda a: (DAYS * a).interpolate("time").sum()))(1.0)
    with pytest.raises(TracerConversionError, match="by dtype"):
        fg.grad(fg.traceable(lambda a: TABLE.assign(m=TABLE.t * a).sum(numeric_only=True)))(1.0)


def test_loops_over_rows_are_converted():
    table = pd.DataFrame({"y": np.arange(9.0) ** 2, "kind": list("aababbbab")}, range(8, -1, -1))

    def f(x):
        level = 0.0
        for n in range(len(table)):
            level = x[0] * level + table.y[n] * table.iloc[n]["y"] * (table.at[n, "kind"] == "a")
        for label, row in table.iterrows():
            level = x[1] * level + row.y * label
        for value, row in zip(table.y, table.itertuples(), strict=True):
            level += x[2] * value * row.Index
        return level

    both = fg.jit(fg.value_and_grad(fg.traceable(f)))
    assert_right(both, f, X)
    assert both.lower(X).report == ""


@pytest.mark.parametrize("steps", [1, 30])
def test_a_loop_over_rows_sees_writes_to_later_ones(steps):
    def f(x):
        table, level = pd.DataFrame({"y": np.arange(30.0)}), 0.0
        for row in table.itertuples():
            level = x[0] * level + row.y
            if row.Index < steps:
                table.iloc[27, 0] = -3.0
        return level

    assert_right(fg.jit(fg.value_and_grad(fg.traceable(f))), f, X)


def test_a_method_of_each_of_many_rows():
    """Each row is a branch within the last, so a guard stands under twenty of them."""
    table = pd.DataFrame(np.arange(40.0).reshape(20, 2), columns=["size", "mean"])

    def f(x):
        return sum(row.size * x[0] + row.mean() * x[1] ** 2 for _, row in table.iterrows())

    assert_right(fg.jit(fg.value_and_grad(fg.traceable(f))), f, X)


def shared(array):
    return pd.DataFrame(array, columns=["u", "v"], copy=False)


def written_after_sharing(x):
    table = shared(array := np.ones((7, 2)))
    array[:, 0] = x[0] * TIMES
    column, values = table.u, table.to_numpy()
    array[3] = x[1:3]
    read = table.loc[3, "v"] + (2.0 * column).max() + np.exp(table["v"]).sum() + sum(column)
    read *= column.mean() + sum(x for _, x in column.items())
    return read + table.std().sum() + values.prod(1).sum() + np.dot(column, TIMES) + len(table)


def written_in_a_loop(x):
    table = shared(array := np.ones((7, 2)) * x[3])
    for n in range(1, 7):
        array[n, 0] = table.u[n - 1] * x[0] + table.iloc[n, 1]
    table["w"] = TIMES * x[1]
    return sum(row.u * row.w for _, row in table.iterrows())


def integers_written(x):
    counts = pd.Series(array := np.zeros(4, int), copy=False)
    array[:] = 10.1 * x
    return counts.sum() * x[0] + (-counts).min()


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
@pytest.mark.parametrize("f", [written_after_sharing, written_in_a_loop, integers_written])
def test_a_table_sees_traced_writes_to_its_memory(f, transform):
    assert_right(transform(fg.value_and_grad(fg.traceable(f))), f, X)


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
@pytest.mark.parametrize("rows", ["iterrows", "itertuples", "items"])
@pytest.mark.parametrize("starts_traced", [False, True])
def test_a_traced_write_under_a_running_iterator_is_refused(rows, starts_traced, transform):
    def f(x):
        table, total = shared(array := np.ones((9, 2)) * (x if starts_traced else 1.0)), 0.0
        for row in getattr(table, rows)():
            array[:] = total = total + np.sum(row[1]) * x
        return total

    with pytest.raises(UnsupportedError, match=r"(?s)test_pandas.py:\d+ .*copy=True"):
        transform(fg.grad(fg.traceable(f)))(0.5)


GAPS = pd.Series([np.nan, 1, 0.3, np.nan, 2, -1, 0.5, np.nan], pd.date_range("2020", periods=8))
KINDS = pd.Series(["b", "a", "b", "b", None, "a", "c", "b"], GAPS.index)


def changed_in_place(series, x):
    alias = series
    with warnings.catch_warnings(action="ignore"):  # Some versions of pandas deprecate it.
        series.fillna(x[2], inplace=True)
        series.drop(series.index[1], inplace=True)
        series.sort_values(inplace=True)
    series.update(series.iloc[:2] * x[3])
    return alias


STATISTICS = {
    "rolling mean": lambda s, x: s.rolling(2).mean(),
    "centred std": lambda s, x: s.rolling(4, min_periods=1, center=True).std(),
    "rolling days": lambda s, x: s.rolling("3D", closed="left").max(),
    "rolling sum": lambda s, x: s.rolling(1, min_periods=0).sum() + s.rolling(3, 2).var(ddof=0),
    "ewm": lambda s, x: s.ewm(span=3, min_periods=2).mean(),
    "ewm unadjusted": lambda s, x: s.ffill().ewm(halflife=x[2], adjust=False).mean(),
    "ewm of data": lambda s, x: GAPS.ewm(alpha=x[0]).mean(),
    "extremes": lambda s, x: s.cummax() * s.cummin() + s.bfill() + s.nlargest(3) * s.nsmallest(4),
    "interpolate": lambda s, x: s.interpolate(),
    "cov": lambda s, x: s * s.cov(s.shift() ** 2) + GAPS.shift().corr(s),
    "group std": lambda s, x: s.groupby(KINDS).std() + s.groupby(KINDS, sort=False).median(),
    "options": lambda s, x: s.add(s[:4], fill_value=1) * s.sum(min_count=1) * s.sem(),
    "mask": lambda s, x: s.mask(s < 0, x[2]) * pd.to_numeric(s).autocorr(),
    "by name": lambda s, x: s.groupby(KINDS).agg("mean") * s.agg("std"),
    "callback": lambda s, x: s.groupby(KINDS.fillna("a")).transform(lambda g: g - g.mean()),
    "resample": lambda s, x: s.resample("3D").mean(),
    "cast": lambda s, x: s.to_frame("a").assign(b=1).astype(float).sum(axis=1),
    "in place": changed_in_place,
    "transform": lambda s, x: s.groupby(KINDS).transform("mean"),
}


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
@pytest.mark.parametrize("statistic", STATISTICS.values(), ids=list(STATISTICS))
def test_windows_and_groups(statistic, transform):
    def f(x):
        found = statistic(np.sin(GAPS * x[0]) * x[1], x).fillna(0.7)
        return (found**2).dot(np.arange(1, len(found) + 1))

    assert_right(transform(fg.value_and_grad(fg.traceable(f))), f, X)


def test_rows_stored_in_a_new_table():
    def f(x):
        table = pd.DataFrame(index=range(3), columns=list("abc"), dtype=float)
        table.loc[0] = [x[0], 1.0, x[1]]
        table.iloc[1, 1:] = x[2:]
        table.loc[2, ["a", "c"]] = x[0] * x[3]
        table.loc[table.index > 0, ["b", "c"]] *= x[1]
        return (table.sum() ** 2).sum()

    assert_right(fg.value_and_grad(fg.traceable(f)), f, X)


def test_a_loop_over_labels_that_makes_a_series():
    def f(x):
        level, levels = 1.0, []
        for day, value in DAYS.items():
            level += x[0] * value * day.day
            levels.append(level)
        for label in TABLE.index:
            level += x[1] * TABLE.y[label]
        return (series := pd.Series(levels, DAYS.index)).std() * (series / series.cummax()).sum()

    both = fg.jit(fg.value_and_grad(fg.traceable(f)))
    assert_right(both, f, X)
    assert "unrolled" not in both.lower(X).report


def columns_as_attributes(x):
    table = TABLE.copy()
    table.y = table.y * x[0]
    table.t *= x[1]
    table.t += 1
    named = pd.Series(x, list("abcd"))
    named.b = 3.0
    return table["y"].sum() * table["t"].sum() + named.prod()


def updated_under_another_name(x):
    def scale(data, factor):
        data *= factor

    series, table = TABLE.y.copy(), TABLE[["t", "y"]].copy()
    for data in (series, table, series, table):
        scale(data, x[0])
        scale(data, 1.5)
    series[2] = x[1]
    table["z"] = series
    return copy.deepcopy(series).std() + sum(series) + np.exp(series).sum() + table.sum().prod()


def total_in_a_loop(x):
    total = alias = TABLE.y * 0
    for n in range(7):
        total += x[0] * n * TABLE.t
    array = other = TIMES * x[1]
    array += TABLE.y
    return alias.sum() + other.sum() + np.sum(array)


def cells_of_a_series(x):
    series = pd.Series(index=range(3), dtype=float)
    series.iloc[0] = x[0]
    for n in range(1, 5):
        series.loc[n] = series[n - 1] * x[1]
    other = TABLE.y.copy()
    other.update(series)
    del series[2]
    return series.std() + other.sum()


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
@pytest.mark.parametrize(
    "f", [columns_as_attributes, updated_under_another_name, total_in_a_loop, cells_of_a_series]
)
def test_stores_reach_the_table(f, transform):
    assert_right(transform(fg.value_and_grad(fg.traceable(f))), f, X)


def test_an_update_of_an_earlier_table_is_undone():
    series, table = TABLE.t.copy(), TABLE[["t"]].copy()

    def f(x):
        for data in (series, table):
            data *= x
        return series.sum() + table.t.sum()

    assert fg.grad(fg.traceable(f))(3.0) == pytest.approx(2 * TIMES.sum())
    assert series.tolist() == table.t.tolist() == TIMES.tolist()
