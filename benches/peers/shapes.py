"""Two tables of 100 columns. Every value depends on the row number `i` alone."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    formula: str


@dataclass(frozen=True)
class Shape:
    name: str
    file_stem: str
    columns: list[Column]


KEYS = [
    Column("id", "BIGINT NOT NULL", "i"),
    Column("seen", "TIMESTAMP NOT NULL", "TIMESTAMP '2024-01-01' + to_seconds((hash(i) % 31536000)::BIGINT)"),
    Column("score", "DOUBLE PRECISION NOT NULL", "hash(i, 'score') % 1000000007 / 1e6"),
]
PRICE = "{h} % 100000 / 100"


def _add(columns: list[Column], name: str, kind: str, formula: str, n: int, null_percent: int) -> None:
    """In the formula, `h` is a hash of the row and the column."""
    noise = f"hash(i * 100 + {len(columns)})"
    value = formula.format(h=noise, n=n)
    columns.append(Column(name, kind, f"CASE WHEN ({noise} >> 40) % 100 >= {null_percent} THEN {value} END"))


def wide() -> Shape:
    columns = list(KEYS)
    families = [
        ("note", 4, "VARCHAR", "repeat(hex({h}) || ' lorem ipsum ', (1 + {h} % 8)::INT)"),
        ("tag", 15, "VARCHAR", "'tag-' || {h} % (4 + {n} * {n} * 10)"),
        ("ratio", 15, "DOUBLE PRECISION", "{h} / 1.8e19"),
        ("price", 20, "DOUBLE PRECISION", PRICE),
        ("count", 30, "INTEGER", "{h} % (2::UBIGINT << {n})"),
        ("day", 8, "DATE", "DATE '2020-01-01' + ({h} % 2000)::INT"),
        ("flag", 5, "BOOLEAN", "{h} % 3 = 0"),
    ]
    for family, count, kind, formula in families:
        for n in range(count):
            _add(columns, f"{family}_{n}", kind, formula, n, (0, 10, 50, 90)[n % 4])
    return Shape("wide", "wide", columns)


def drawn(seed: int) -> Shape:
    """The kinds of its columns, their ranges and their NULLs are drawn, so each seed gives an untried table."""
    rng, columns = random.Random(seed), list(KEYS)
    _add(columns, "price_1", "DOUBLE PRECISION", PRICE, 0, 10)
    families = [
        ("url", 3, "VARCHAR", "'https://shop-' || {h} % 90 || '.example/' || repeat('aisle/' || {h} % 997, {n} // 2)"),
        ("text", 3, "VARCHAR", "repeat('Grüße an Nr. ' || {h} % 5000 || ', 谢谢. ', (1 + {h} % {n} // 2)::INT)"),
        ("digest", 2, "VARCHAR", "md5({h}::VARCHAR)"),
        ("tag", 12, "VARCHAR", "'category of goods ' || {h} % ({n} * {n} * 4)"),
        ("measure", 15, "DOUBLE PRECISION", "sqrt({h} % 1000003) * {n}"),
        ("reading", 15, "DOUBLE PRECISION", "CASE WHEN {h} % 50 = 0 THEN ln({h}) ELSE {h} % (100 * {n}) / 10 END"),
        ("amount", 12, "DECIMAL(14, 2)", "{h} % (64::UBIGINT << {n}) / 100"),
        ("key", 12, "BIGINT", "{h} % (1::UBIGINT << 2 * {n})"),
        ("level", 12, "SMALLINT", "floor(ln(1 + {h} % (1::UBIGINT << {n})))"),
        ("moment", 8, "TIMESTAMP", "TIMESTAMP '2015-01-01' + to_seconds(({h} % (256::UBIGINT << {n}))::BIGINT)"),
        ("flag", 6, "BOOLEAN", "{h} % {n} = 0"),
    ]
    while len(columns) < 100:
        [(family, _, kind, formula)] = rng.choices(families, [weight for _, weight, _, _ in families])
        _add(columns, f"{family}_{len(columns)}", kind, formula, rng.randint(2, 22), rng.choice((0, 0, 2, 20, 60, 95)))
    return Shape("drawn", f"drawn-{seed}", columns)
