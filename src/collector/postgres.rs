//! A PostgreSQL database, of version 12 or later: each hash-partitioned table, with a partition as a slice.

use std::collections::HashMap;

use async_trait::async_trait;
use itertools::Itertools;

use super::{Link, Reading, Row, Source, SourceConfig, quoted};
use crate::diagnostics::TableFigures;
use crate::error::Result;
use crate::placement::SLICES_MAX;

/// A row for each table that stores rows of a partition: the partition itself, or those that it is divided into.
/// Before ANALYZE there is no estimate, unless the table has no page at all.
const LEAVES: &str = r"
    SELECT n.nspname, t.relname, substring(pg_get_partkeydef(t.oid) FROM '\((.*)\)'),
        CASE WHEN p.relnamespace = n.oid THEN p.relname::text ELSE p.relnamespace::regnamespace || '.' || p.relname END,
        bound[1]::int, bound[2]::int, leaf.oid, coalesce(pg_table_size(leaf.oid), 0),
        CASE WHEN leaf.oid IS NULL OR leaf.relkind = 'r' AND pg_relation_size(leaf.oid) = 0 THEN 0
             WHEN leaf.reltuples >= 0 AND leaf.relpages > 0 THEN leaf.reltuples::bigint END,
        (SELECT json_agg(a.attname ORDER BY place) FROM unnest(k.partattrs::int2[]) WITH ORDINALITY AS key (attnum, place)
         LEFT JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = key.attnum)
    FROM pg_partitioned_table k
    JOIN pg_class t ON t.oid = k.partrelid
    JOIN pg_namespace n ON n.oid = t.relnamespace
    JOIN pg_inherits i ON i.inhparent = t.oid
    JOIN pg_class p ON p.oid = i.inhrelid
    CROSS JOIN regexp_match(pg_get_expr(p.relpartbound, p.oid), 'modulus ([0-9]+), remainder ([0-9]+)') AS bound
    LEFT JOIN LATERAL pg_partition_tree(p.oid) tree ON tree.isleaf
    LEFT JOIN pg_class leaf ON leaf.oid = tree.relid
    WHERE k.partstrat = 'h' AND t.relpersistence <> 't'
    ORDER BY 1, 2, 6, 5";

pub struct Postgres(pub SourceConfig);

#[async_trait]
impl Source for Postgres {
    fn name(&self) -> &str {
        &self.0.name
    }

    async fn read(&self) -> Result<Reading> {
        let (link, mut reading) = (Link::open(&self.0).await?, Reading::default());
        for (schema, table, leaves) in by_table(&link.rows(LEAVES).await?) {
            match self.leaf_rows(&link, &format!("{}.{}", quoted(schema), quoted(table)), leaves).await? {
                Ok(rows) => reading.tables.push(self.figures(schema, table, leaves, &rows)),
                Err(why) => reading.notes.push(format!("{schema}.{table} is left out: {why}.")),
            }
        }
        link.close().await.map(|()| reading)
    }

    /// A table has a slice for each remainder of its largest modulus.
    async fn layouts(&self) -> Result<Vec<TableFigures>> {
        let link = Link::open(&self.0).await?;
        let leaves = link.rows(LEAVES).await?;
        link.close().await?;
        let layout = |(schema, table, leaves): (&str, &str, &[Row])| {
            let estimates = leaves.iter().map(|leaf| leaf.number(8).unwrap_or(0)).collect_vec();
            let modulus = leaves.iter().filter_map(|leaf| leaf.number::<u32>(4)).max().unwrap_or(0).min(SLICES_MAX);
            TableFigures { slice_rows: vec![0; modulus as usize], ..self.figures(schema, table, leaves, &estimates) }
        };
        Ok(by_table(&leaves).map(layout).collect())
    }
}

/// Each table's schema, name and rows of [`LEAVES`].
fn by_table(leaves: &[Row]) -> impl Iterator<Item = (&str, &str, &[Row])> {
    let tables = leaves.chunk_by(|a, b| (a.cell(0), a.cell(1)) == (b.cell(0), b.cell(1)));
    tables.map(|leaves| (leaves[0].cell(0).unwrap_or_default(), leaves[0].cell(1).unwrap_or_default(), leaves))
}

impl Postgres {
    /// The rows of each leaf, or why they are unknown.
    async fn leaf_rows(&self, link: &Link<'_>, table: &str, leaves: &[Row]) -> Result<Result<Vec<u64>, String>> {
        if !self.0.exact {
            let estimates = leaves.iter().map(|leaf| leaf.number(8)).collect::<Option<_>>();
            return Ok(
                estimates.ok_or_else(|| "a partition has no estimate yet; run ANALYZE, or set exact = true".into())
            );
        }
        let counts = link.rows_or_refusal(&format!("SELECT tableoid, count(*) FROM {table} GROUP BY 1")).await?;
        Ok(counts.map(|counts| {
            let counts: HashMap<&str, u64> =
                counts.iter().filter_map(|row| Some((row.name(0), row.number(1)?))).collect();
            leaves.iter().map(|leaf| counts.get(leaf.name(6)).copied().unwrap_or(0)).collect()
        }))
    }

    fn figures(&self, schema: &str, table: &str, leaves: &[Row], rows: &[u64]) -> TableFigures {
        let leaves = leaves.iter().zip(rows.iter().copied()).collect_vec();
        let partitions =
            leaves.chunk_by(|(a, _), (b, _)| (a.cell(4), a.cell(5)) == (b.cell(4), b.cell(5))).collect_vec();
        let total =
            |of: fn(&(&Row, u64)) -> u64| partitions.iter().map(|leaves| leaves.iter().map(of).sum()).collect_vec();
        let (slice_rows, slice_bytes): (Vec<u64>, _) =
            (total(|leaf| leaf.1), total(|leaf| leaf.0.number(7).unwrap_or(0)));
        // A partition of twice the modulus is meant to get half the rows, so skew compares each with its due.
        let moduli = partitions.iter().map(|leaves| leaves[0].0.number::<u64>(4).unwrap_or(1)).collect_vec();
        let least = moduli.iter().copied().min().unwrap_or(1);
        let scaled =
            |counts: &[u64]| counts.iter().zip(&moduli).map(|(count, modulus)| count * (modulus / least)).collect_vec();
        let (even_rows, even_bytes, key) = (scaled(&slice_rows), scaled(&slice_bytes), leaves[0].0.name(2));
        let known = TableFigures {
            source: self.0.name.clone(),
            schema: schema.into(),
            table: table.into(),
            diststyle: format!("KEY({key})"),
            // An expression has no name, so its key is given whole.
            distkey: serde_json::from_str(leaves[0].0.name(9)).unwrap_or_else(|_| vec![key.into()]),
            hash: "postgres".into(),
            rows: slice_rows.iter().sum(),
            estimated: !self.0.exact,
            bytes: Some(slice_bytes.iter().sum()),
            slice_names: partitions.iter().map(|leaves| leaves[0].0.name(3).into()).collect(),
            slice_rows,
            slice_bytes,
            ..TableFigures::default()
        };
        let mut figures = known.with_slice_skew(&even_rows, &even_bytes).with_findings();
        // The statements are Redshift's.
        figures.findings.iter_mut().for_each(|finding| finding.fix = None);
        figures
    }
}
