"""The daily report in Polars and DuckDB. Each gives, by day: jobs, total, median and p95 wait, core-hours and GPU-hours."""

from __future__ import annotations

from pathlib import Path

import duckdb
import polars as pl

Days = dict[str, tuple[float, ...]]
DAY = 86_400

QUERY = r"""
with jobs as materialized (
    select epoch(Submit)::bigint submit, epoch(Start)::bigint began, epoch("End")::bigint ended, AllocCPUS cores,
        coalesce(try_cast(regexp_extract(AllocTRES, 'gres/gpu=(\d+)', 1) as int), 0) gpus
    from read_csv(?, delim='|', header=true, quote='', nullstr='None',
        types={'Submit': 'timestamp', 'Start': 'timestamp', 'End': 'timestamp'})),
waits as (
    select submit // 86400 as day, count(*) jobs, sum(began - submit) total, quantile_cont(began - submit, [0.5, 0.95]) points
    from jobs group by 1),
pieces as (select *, unnest(generate_series(began // 86400, (ended - 1) // 86400)) as day from jobs where began is not null),
timed as (select day, cores, gpus, least(ended, (day + 1) * 86400) - greatest(began, day * 86400) as span from pieces),
used as (select day, sum(span * cores) / 3600 core_hours, sum(span * gpus) / 3600 gpu_hours from timed group by 1)
select day, jobs, total, points[1], points[2], core_hours, gpu_hours from waits full join used using (day)
"""


def by_day(rows: list[tuple[float | None, ...]]) -> Days:
    return {str(row[0]): tuple(value or 0 for value in row[1:]) for row in rows}


def with_duckdb(path: Path) -> Days:
    return by_day(duckdb.connect().execute(QUERY, [str(path)]).fetchall())


def with_polars(path: Path) -> Days:
    def second(column: str) -> pl.Expr:
        return pl.col(column).str.to_datetime("%Y-%m-%dT%H:%M:%S").dt.epoch("s")

    gpus = pl.col("AllocTRES").str.extract(r"gres/gpu=(\d+)").cast(pl.Int64).fill_null(0)
    table = pl.scan_csv(path, separator="|", quote_char=None, null_values="None")
    columns = {"submit": second("Submit"), "began": second("Start"), "ended": second("End")}
    jobs = table.select(**columns, cores="AllocCPUS", gpus=gpus).collect(engine="streaming").lazy()
    submit, began, ended, day = pl.col("submit"), pl.col("began"), pl.col("ended"), pl.col("day")
    wait = began - submit
    waits = jobs.group_by(day=submit // DAY).agg(
        jobs=pl.len(), total=wait.sum(), median=wait.median(), p95=wait.quantile(0.95, "linear")
    )
    hours = (pl.min_horizontal(ended, (day + 1) * DAY) - pl.max_horizontal(began, day * DAY)) / 3600
    pieces = jobs.drop_nulls("began").with_columns(day=pl.int_ranges(began // DAY, (ended - 1) // DAY + 1))
    used = pieces.explode("day").group_by("day").agg(
        core_hours=(hours * pl.col("cores")).sum(), gpu_hours=(hours * pl.col("gpus")).sum()
    )
    return by_day(waits.join(used, on="day", how="full", coalesce=True).collect().rows())
