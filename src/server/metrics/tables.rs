//! The figures of each table. One that is NULL in SQL has no series.

use super::Family;
use crate::collector::Collection;
use crate::config::CollectorConfig;
use crate::diagnostics::TableFigures;
use crate::error::Result;

type Figure = fn(&TableFigures) -> Option<f64>;

/// Each name follows `skewd_table_`.
const FIGURES: [(&str, &str, Figure); 16] = [
    ("rows", "Stored rows, with deleted ones that are not yet vacuumed.", |table| Some(table.rows as f64)),
    ("deleted_rows", "Rows that are deleted but not yet vacuumed.", |table| Some(table.deleted_rows? as f64)),
    ("bytes", "Stored bytes, after compression.", |table| Some(table.bytes? as f64)),
    ("slices", "The count of slices.", |table| Some(table.slice_rows.len() as f64).filter(|&slices| slices > 0.0)),
    (
        "rows_estimated",
        "1 if the table's counts of rows are a planner's estimates, and 0 if they are exact.",
        |table| Some(u8::from(table.estimated).into()),
    ),
    (
        "skew_rows",
        "Rows on the fullest slice over rows on the emptiest; 100 marks an empty slice. KEY tables only.",
        |table| table.skew_rows,
    ),
    ("skew_rows_nonempty", "As skew_rows, among the slices that hold rows.", |table| table.skew_rows_nonempty),
    ("max_mean_ratio", "Rows on the fullest slice over the mean: how much longer the slowest slice takes.", |table| {
        table.max_mean
    }),
    ("empty_slices", "Slices with no rows.", |table| table.empty_slices.map(f64::from)),
    ("skew_factor", "Teradata's figure: 100 * (1 - mean / max) of bytes per slice.", |table| table.skew_factor),
    ("skew_coefficient", "Greenplum's figure: 100 * standard deviation / mean of rows per slice.", |table| {
        table.skew_coefficient
    }),
    ("idle_ratio", "Greenplum's idle fraction: 1 - mean / max of rows per slice.", |table| table.idle_fraction),
    ("max_median_ratio", "Spark's figure: the largest slice's bytes over the median's.", |table| table.max_median),
    (
        "skew_sortkey1",
        "Bytes of the largest column outside the sort key over bytes of the first sort column.",
        |table| table.skew_sortkey1,
    ),
    ("unsorted_ratio", "The share of rows outside the sorted region, from 0 to 1.", |table| {
        table.unsorted.map(|percent| (percent * 100.0).round() / 1e4)
    }),
    ("clustering_depth", "About how many pages of each slice a lookup on the first sort column reads.", |table| {
        table.clustering_depth
    }),
];

pub fn render(collection: &Collection, config: &CollectorConfig) -> Result<String> {
    let (family, tables) = (Family::default(), &collection.tables[..collection.tables.len().min(config.tables_max)]);
    for (name, help, figure) in FIGURES {
        let gauges = family.gauges(&format!("skewd_table_{name}"), help, &["source", "schema", "table"])?;
        for (table, value) in tables.iter().filter_map(|table| Some((table, figure(table)?))) {
            gauges.with_label_values(&[&table.source, &table.schema, &table.table]).set(value);
        }
    }
    let labels = ["source", "schema", "table", "slice"];
    let rows = family.gauges("skewd_slice_rows", "Stored rows on one slice of a table.", &labels)?;
    let bytes = family.gauges("skewd_slice_bytes", "Stored bytes on one slice of a table.", &labels)?;
    let (mut room, mut detailed) = (config.slice_series_max, 0);
    for table in tables {
        let Some(left) = room.checked_sub(table.slice_rows.len()) else { continue };
        (room, detailed) = (left, detailed + 1);
        for (gauges, counts) in [(&rows, &table.slice_rows), (&bytes, &table.slice_bytes)] {
            for (slice, &count) in counts.iter().enumerate() {
                gauges
                    .with_label_values(&[&table.source, &table.schema, &table.table, &table.slice_name(slice)])
                    .set(count as f64);
            }
        }
    }
    let help = "Tables that the limits under [collector] leave without their series of this level.";
    let omitted = family.gauges("skewd_collector_omitted_tables", help, &["level"])?;
    omitted.with_label_values(&["table"]).set((collection.tables.len() - tables.len()) as f64);
    omitted.with_label_values(&["slice"]).set((collection.tables.len() - detailed) as f64);
    family.render()
}
