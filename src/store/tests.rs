use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::*;
use crate::types::{Column, ColumnType, TableName};

fn name() -> TableName {
    TableName::new("public", "t")
}

fn open(folder: &Path) -> Result<Store> {
    Store::open(folder, 1 << 20)
}

/// A store with an EVEN table of one sorted column on two slices.
fn fixture() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    let mut definition = TableDefinition::new(name(), vec![Column::new("v", ColumnType::BigInt)], 2);
    definition.sort_key = vec![0];
    let mut transaction = store.begin();
    transaction.edit(Edit::CreateTable(transaction.new_table_id(), definition.into())).unwrap();
    store.commit(transaction).unwrap();
    (folder, store)
}

fn table(store: &Store) -> Arc<Table> {
    store.snapshot().catalog.table(&name()).unwrap().clone()
}

fn appending(store: &Store, values: impl IntoIterator<Item = i64>) -> Transaction {
    let (mut transaction, table) = (store.begin(), table(store));
    let values = Arc::new(Int64Array::from_iter_values(values));
    let mut writer = RunWriter::new(transaction.sink(), table.definition.clone());
    writer.sort_and_push(&RecordBatch::try_new(table.definition.schema(), vec![values]).unwrap()).unwrap();
    let runs = writer.finish().unwrap().into_iter().map(|run| (0, run)).collect();
    transaction.change(table.id, Change::Append { layout: table.layout, dealt_from: 0, runs }).unwrap();
    transaction
}

fn deleting_first_row(store: &Store) -> Transaction {
    let (mut transaction, table) = (store.begin(), table(store));
    let row_ids = table.runs().take(1).flat_map(|run| run.zone_row_ids(0).take(1)).collect();
    transaction.change(table.id, Change::Delete { row_ids }).unwrap();
    transaction
}

fn values(snapshot: &Snapshot) -> Result<Vec<i64>> {
    let table = snapshot.catalog.table(&name())?;
    let mut values = Vec::new();
    for (run, zone) in table.runs().flat_map(|run| (0..run.zone_count()).map(move |zone| (run, zone))) {
        let visible = run.visible_in_zone(zone);
        let batch = snapshot.read_zone(&table.definition, run, zone, visible.as_deref().map_or(Rows::All, Rows::At))?;
        values.extend(batch.column(0).as_primitive::<Int64Type>().values());
    }
    values.sort_unstable();
    Ok(values)
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[test]
fn commits_survive_reopening_and_uncommitted_rows_do_not() {
    let (folder, store) = fixture();
    store.commit(appending(&store, 0..20_000)).unwrap();
    let abandoned = appending(&store, [-1]);
    store.commit(deleting_first_row(&store)).unwrap();
    drop((abandoned, store));
    for _ in 0..2 {
        let store = open(folder.path()).unwrap();
        assert_eq!(values(&store.snapshot()).unwrap(), (1..20_000).collect_vec());
        store.close().unwrap();
    }
}

#[test]
fn concurrent_appends_share_the_even_cursor() {
    let (_folder, store) = fixture();
    for transaction in [1, 2, 3, 4].map(|value| appending(&store, [value])) {
        store.commit(transaction).unwrap();
    }
    assert_eq!(table(&store).slices.iter().map(|slice| slice.rows()).collect_vec(), [2, 2]);
}

#[test]
fn small_runs_merge_and_keep_their_rows_ids_and_regions() {
    let (folder, store) = fixture();
    store.commit(appending(&store, [1000])).unwrap();
    store.commit(appending(&store, [0])).unwrap();
    let pending_delete = deleting_first_row(&store);
    (1..300).for_each(|value| store.commit(appending(&store, [value])).unwrap());
    store.commit(pending_delete).unwrap();
    drop(store);
    let store = open(folder.path()).unwrap();
    assert!(table(&store).runs().count() < 30, "{} runs", table(&store).runs().count());
    assert_eq!(table(&store).slices.iter().map(|slice| slice.sorted_rows()).sum::<u64>(), 1);
    assert_eq!((table(&store).rows(), values(&store.snapshot()).unwrap()), (301, (0..300).collect_vec()));
}

#[test]
fn deleting_a_row_twice_is_a_conflict() {
    let (_folder, store) = fixture();
    store.commit(appending(&store, 0..3)).unwrap();
    let [first, second] = [(); 2].map(|()| deleting_first_row(&store));
    store.commit(first).unwrap();
    assert!(matches!(store.commit(second), Err(Error::Conflict(_))));
}

#[test]
fn compaction_takes_only_dead_pages_out_of_the_cache() {
    let (_folder, store) = fixture();
    let cached_run = || {
        store.commit(appending(&store, 0..100)).unwrap();
        values(&store.snapshot()).unwrap();
        table(&store).runs().next().unwrap().clone()
    };
    let (dead, mut truncate) = (cached_run(), store.begin());
    truncate.change(table(&store).id, Change::Clear { partition: Vec::new() }).unwrap();
    store.commit(truncate).unwrap();
    let runs = [dead, cached_run()];
    let are_cached = || runs.each_ref().map(|run| run.page(0, 0).unwrap().handle.page().is_some());
    assert_eq!(are_cached(), [true, true]);
    store.compact().unwrap();
    assert_eq!(are_cached(), [false, true]);
}

#[test]
fn compaction_frees_space_and_spares_readers_and_open_transactions() {
    let (folder, store) = fixture();
    store.commit(appending(&store, 0..5_000_000)).unwrap();
    assert_eq!(fs::read_dir(folder.path().join("generation-0/blobs")).unwrap().count(), 0);
    let (reader, open_transaction) = (store.snapshot(), appending(&store, [7]));
    let mut truncate = store.begin();
    truncate.change(table(&store).id, Change::Clear { partition: Vec::new() }).unwrap();
    store.commit(truncate).unwrap();
    assert!(store.compact_if_wasteful().unwrap());
    assert!(store.usage().file_bytes < 1 << 20);
    assert_eq!(reader.verify(reader.catalog.table(&name()).unwrap()).unwrap(), 611);
    store.commit(open_transaction).unwrap();
    drop((reader, store));
    assert_eq!(Generation::list(folder.path()), [1]);
    assert_eq!(values(&open(folder.path()).unwrap().snapshot()).unwrap(), [7]);
}

#[test]
fn a_store_that_lost_a_commit_is_refused() {
    let ((folder, store), older) = (fixture(), tempfile::tempdir().unwrap());
    copy_folder(folder.path(), older.path());
    store.commit(appending(&store, [1])).unwrap();
    fs::copy(folder.path().join("HEAD"), older.path().join("HEAD")).unwrap();
    assert!(matches!(open(older.path()), Err(Error::Damaged(_))));
    fs::remove_file(older.path().join("HEAD")).unwrap();
    assert!(matches!(open(older.path()), Err(Error::Damaged(_))));
}

#[test]
fn a_commit_that_head_has_not_seen_is_kept() {
    let (folder, store) = fixture();
    let head = fs::read(folder.path().join("HEAD")).unwrap();
    store.commit(appending(&store, [1])).unwrap();
    drop(store);
    fs::write(folder.path().join("HEAD"), head).unwrap();
    assert_eq!(values(&open(folder.path()).unwrap().snapshot()).unwrap(), [1]);
}

#[test]
fn damage_is_harmless_or_reported_and_opening_does_not_add_to_it() {
    let (folder, store) = fixture();
    (0..10).for_each(|load| store.commit(appending(&store, load * 1000..(load + 1) * 1000)).unwrap());
    let mut refused = 0;
    for seed in 0..30 {
        let (rng, copy) = (&mut rand_pcg::Pcg64::seed_from_u64(seed), tempfile::tempdir().unwrap());
        copy_folder(folder.path(), copy.path());
        let path = copy.path().join("generation-0/db");
        let mut bytes = fs::read(&path).unwrap();
        let at = rng.random_range(0..bytes.len());
        match seed % 3 {
            0 => bytes[at] ^= 1 << rng.random_range(0..8),
            1 => bytes.iter_mut().skip(at).take(512).for_each(|byte| *byte = 0),
            _ => bytes.truncate(at),
        }
        fs::write(&path, &bytes).unwrap();
        match open(copy.path()).and_then(|store| values(&store.snapshot())) {
            Ok(found) => assert_eq!(found, (0..10_000).collect_vec(), "seed {seed}"),
            Err(error) => {
                assert!(matches!(error, Error::Damaged(_)), "seed {seed}: {error}");
                assert!(fs::read(&path).unwrap() == bytes, "seed {seed}: the file was changed");
                refused += 1;
            }
        }
    }
    assert!(refused > 20);
}

#[test]
fn a_backup_opens_as_a_data_folder() {
    let ((_folder, store), target) = (fixture(), tempfile::tempdir().unwrap());
    store.commit(appending(&store, 0..10)).unwrap();
    store.backup(target.path()).unwrap();
    assert!(store.backup(target.path()).is_err());
    let copy = open(target.path()).unwrap();
    copy.commit(appending(&copy, [10])).unwrap();
    assert_eq!(values(&copy.snapshot()).unwrap(), (0..11).collect_vec());
}
