//! For tests: what a data folder would hold after a kill or a power cut, just before each of its syncs.
//!
//! Only what [`super::disk`] has synced is taken to survive a power cut, so a sync that is missing shows as a loss.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const SECTOR_BYTES: usize = 512;

static RECORDERS: Mutex<Vec<Weak<Recorder>>> = Mutex::new(Vec::new());

/// A file's length, and its sectors that are not all zeros.
#[derive(Clone, Default, PartialEq)]
struct Contents(u64, BTreeMap<u64, Vec<u8>>);

/// Names a file through renames.
type Inode = (u64, Option<SystemTime>);

/// A data folder's files after one crash.
#[derive(Clone, PartialEq)]
pub struct Image(BTreeMap<PathBuf, Contents>);

pub struct Recorder {
    folder: PathBuf,
    state: Mutex<State>,
}

struct State {
    synced_files: HashMap<Inode, Contents>,
    synced_folders: HashMap<PathBuf, Vec<(PathBuf, Inode)>>,
    images: Vec<(String, Image)>,
    rng: Pcg64,
}

/// Called before each sync.
pub fn watch(path: &Path) {
    let recorders: Vec<_> = RECORDERS.lock().iter().filter_map(Weak::upgrade).collect();
    for recorder in recorders.iter().filter(|recorder| path.starts_with(&recorder.folder)) {
        recorder.crash(&format!("before the sync of {}", path.display()));
        let mut state = recorder.state.lock();
        if path.is_dir() {
            // sled syncs its snapshot files itself.
            let is_snapshot = |file: &Path| file.file_name().unwrap().to_string_lossy().starts_with("snap.");
            let snapshots = entries(path).into_iter().filter(|(file, _)| is_snapshot(file));
            state.synced_files.extend(snapshots.map(|(file, inode)| (inode, Contents::of(&file))));
            state.synced_folders.insert(path.to_owned(), entries(path));
        } else {
            state.synced_files.insert(inode(path).unwrap(), Contents::of(path));
        }
    }
}

impl Recorder {
    /// Records for as long as it lives. `folder` must not hold a store yet.
    pub fn start(folder: &Path, seed: u64) -> Arc<Self> {
        let (synced_files, synced_folders) = (HashMap::new(), HashMap::new());
        let state = State { synced_files, synced_folders, images: Vec::new(), rng: Pcg64::seed_from_u64(seed) };
        let recorder = Arc::new(Self { folder: folder.to_owned(), state: Mutex::new(state) });
        RECORDERS.lock().push(Arc::downgrade(&recorder));
        recorder
    }

    /// Records a kill, a power cut that loses all that is not synced, and one that loses some of those sectors.
    pub fn crash(&self, moment: &str) {
        let state = &mut *self.state.lock();
        let (mut killed, mut cut) = (BTreeMap::new(), BTreeMap::new());
        walk(&self.folder, &entries, &mut |file, _| drop(killed.insert(file.to_owned(), Contents::of(file))));
        let synced = |folder: &Path| state.synced_folders.get(folder).cloned().unwrap_or_default();
        walk(&self.folder, &synced, &mut |file, inode| {
            if !state.synced_folders.contains_key(file) && !file.is_dir() {
                cut.insert(file.to_owned(), state.synced_files.get(&inode).cloned().unwrap_or_default());
            }
        });
        let mut torn = cut.clone();
        for (old, new) in torn.iter_mut().filter_map(|(file, old)| Some((old, killed.get(file)?))) {
            old.0 = old.0.max(new.0);
            old.1.extend(new.1.clone().into_iter().filter(|_| state.rng.random_bool(0.8)));
        }
        for (kind, mut files) in [("a kill", killed), ("a power cut", cut), ("a torn write", torn)] {
            files.retain(|file, _| !file.is_dir());
            let relative = |(file, contents): (PathBuf, _)| (file.strip_prefix(&self.folder).unwrap().into(), contents);
            let image = Image(files.into_iter().map(relative).collect());
            if state.images.iter().all(|(_, known)| *known != image) {
                state.images.push((format!("{kind} {moment}"), image));
            }
        }
    }

    /// The distinct images since the last call, each with its cause.
    pub fn take(&self) -> Vec<(String, Image)> {
        std::mem::take(&mut self.state.lock().images)
    }
}

impl Image {
    pub fn write_to(&self, folder: &Path) {
        for (name, Contents(length, sectors)) in &self.0 {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            let file = File::create(folder.join(name)).unwrap();
            sectors.iter().for_each(|(&offset, bytes)| file.write_all_at(bytes, offset).unwrap());
            file.set_len(*length).unwrap();
        }
    }
}

impl Contents {
    fn of(file: &Path) -> Self {
        let bytes = fs::read(file).unwrap_or_default();
        let sectors = (0..).step_by(SECTOR_BYTES).zip(bytes.chunks(SECTOR_BYTES));
        let filled = sectors.filter(|(_, sector)| **sector != [0; SECTOR_BYTES][..sector.len()]);
        Self(bytes.len() as u64, filled.map(|(offset, sector)| (offset, sector.to_vec())).collect())
    }
}

fn inode(path: &Path) -> Option<Inode> {
    fs::metadata(path).ok().map(|metadata| (metadata.ino(), metadata.created().ok()))
}

fn entries(folder: &Path) -> Vec<(PathBuf, Inode)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_kept = |path: &PathBuf| !path.ends_with("blobs") && !path.to_string_lossy().contains("skewd-scratch-");
    paths.filter(is_kept).filter_map(|path| Some((path.clone(), inode(&path)?))).collect()
}

/// Visits all that `list` finds under a folder, folders too.
fn walk(folder: &Path, list: &dyn Fn(&Path) -> Vec<(PathBuf, Inode)>, visit: &mut dyn FnMut(&Path, Inode)) {
    for (path, inode) in list(folder) {
        visit(&path, inode);
        walk(&path, list, visit);
    }
}
