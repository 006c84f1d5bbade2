//! The store's folder, and the record files in it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde::Deserialize;
use unstale_syntax::{Hash, normalise};

use crate::atomic::{self, Lock};
use crate::cache::Cache;
use crate::error::has_conflict_markers;
use crate::record::{FORMAT, Meta, Record};
use crate::shared::Pool;
use crate::{StoreError, content, layout, parallel};

const META: &str = "\"meta\": ";
const CHECK: &str = "\"check\": ";
const ATTRIBUTES: &str = "accepted.toml merge=union\nruns/*.json linguist-generated\n";

pub struct Store {
    folder: PathBuf,
    pub cache: Cache,
}

/// A record that passed its own check. `id` is its hash without the metadata.
#[derive(Clone, Debug)]
pub struct Stored {
    pub record: Record,
    pub id: Hash,
}

/// A record's text without its metadata, and the id that follows from it.
pub struct Draft {
    run: String,
    body: String,
    pub id: Hash,
}

impl Store {
    /// Touches nothing on disk.
    pub fn new(root: &Path) -> Self {
        let folder = root.join(".unstale");
        Self { cache: Cache::new(folder.join("cache")), folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes the store if need be, and keeps other writers out until the lock is dropped.
    pub fn lock(&self) -> Result<Lock, StoreError> {
        let take = || {
            self.cache.create()?;
            let lock = Lock::take(&self.cache.folder().join("lock"))?;
            let attributes = self.folder.join(".gitattributes");
            if !attributes.exists() {
                atomic::write(&attributes, ATTRIBUTES.as_bytes())?;
            }
            Ok(lock)
        };
        take().map_err(StoreError::io("write in", &self.folder))
    }

    /// Any id gives a safe name, and no two give the same one, even where file names ignore case.
    pub fn record_path(&self, run: &str) -> PathBuf {
        let safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_' | '=');
        let mut name: String =
            run.chars().take(120).map(|c| if safe(c) { c.to_ascii_lowercase() } else { '_' }).collect();
        let device = matches!(name.split('.').next(), Some("" | "con" | "prn" | "aux" | "nul"));
        if name != run || device {
            name = format!("{}+{}", name.replace('.', "_"), &Hash::of(run.as_bytes()).to_string()[..8]);
        }
        self.folder.join("runs").join(name + ".json")
    }

    /// The record files, in no order.
    pub fn record_paths(&self) -> Result<Vec<PathBuf>, StoreError> {
        let folder = self.folder.join("runs");
        let paths = fs::read_dir(&folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
        let is_record = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "json") && !path.file_name().is_some_and(crate::folder::is_litter)
        };
        match paths {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            paths => Ok(paths.map_err(StoreError::io("list", &folder))?.into_iter().filter(is_record).collect()),
        }
    }

    /// The readable records whose ids may start with `prefix`, without reading the others.
    pub fn load_starting(&self, prefix: &str) -> Vec<Stored> {
        let start: String =
            prefix.chars().take_while(char::is_ascii_alphanumeric).take(100).collect::<String>().to_lowercase();
        let may_match =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()));
        self.load_paths(self.record_paths().unwrap_or_default().into_iter().filter(may_match).collect()).0
    }

    /// Every readable record, by run id, and an error for each of the others.
    pub fn load_all(&self) -> (Vec<Stored>, Vec<StoreError>) {
        self.record_paths().map_or_else(|error| (Vec::new(), vec![error]), |paths| self.load_paths(paths))
    }

    fn load_paths(&self, mut paths: Vec<PathBuf>) -> (Vec<Stored>, Vec<StoreError>) {
        // Nearly the order of their ids, which spares moving them later.
        paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        let (mut records, mut errors, pool) = (Vec::with_capacity(paths.len()), Vec::new(), Pool::default());
        let grain = (paths.len() / 64).clamp(4, 64);
        for loaded in parallel::map(&paths, grain, |path| pool.during(|| self.load_path(path))) {
            match loaded {
                Ok(stored) => records.extend(stored),
                Err(error) => errors.push(error),
            }
        }
        records.sort_unstable_by(|a, b| a.record.run.cmp(&b.record.run));
        errors.sort_unstable_by(|a, b| a.path().cmp(b.path()));
        (records, errors)
    }

    pub fn load(&self, run: &str) -> Result<Option<Stored>, StoreError> {
        self.load_path(&self.record_path(run))
    }

    pub fn load_path(&self, path: &Path) -> Result<Option<Stored>, StoreError> {
        let stored = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => Stored::parse(path, &bytes.map_err(StoreError::io("read", path))?)?,
        };
        if self.record_path(&stored.record.run).file_name() != path.file_name() {
            return Err(StoreError::Edited {
                path: path.to_owned(),
                cause: format!("it holds the run {:?}", stored.record.run),
            });
        }
        Ok(Some(stored))
    }

    /// Whether the record in place is this one, apart from its metadata.
    pub fn holds(&self, draft: &Draft) -> bool {
        fs::read(self.record_path(&draft.run)).is_ok_and(|text| verified(&text) == Some(draft.id))
    }

    pub fn save(&self, _: &Lock, draft: Draft, meta: &Meta) -> Result<(), StoreError> {
        let path = self.record_path(&draft.run);
        atomic::write_via(self.cache.folder(), &path, draft.text(meta).as_bytes())
            .map_err(StoreError::io("write", &path))
    }

    /// Whether there was such a record.
    pub fn remove(&self, _: &Lock, run: &str) -> Result<bool, StoreError> {
        let path = self.record_path(run);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(StoreError::io("remove", &path)),
        }
    }
}

impl Stored {
    /// Reads and checks a record's text. `path` is for messages.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Frame {
            format: u32,
            check: Option<String>,
        }
        let text = normalise(bytes);
        let record = str::from_utf8(&text).map_err(serde::de::Error::custom).and_then(serde_json::from_str::<Record>);
        if let (Ok(Record { format: FORMAT, .. }), Some(id)) = (&record, verified(&text)) {
            return Ok(Self { record: record.unwrap_or_default(), id });
        }
        let path = path.to_owned();
        if has_conflict_markers(&text) {
            return Err(StoreError::Conflicted { path, fix: "run `unstale resolve`" });
        }
        let damaged = |error: serde_json::Error| StoreError::Damaged { path: path.clone(), cause: error.to_string() };
        let frame: Frame = serde_json::from_slice(&text).map_err(damaged)?;
        if frame.format > FORMAT {
            return Err(StoreError::TooNew { path, found: frame.format, known: FORMAT });
        }
        // A JSON formatter may have been over it, which changes no fact.
        let record = record.map_err(damaged)?;
        let draft = Draft::of(&record);
        let (id, text) = (draft.id, draft.text(&record.meta));
        if frame.check.is_some_and(|check| text.ends_with(&format!("{CHECK}\"{check}\"\n}}\n"))) {
            return Ok(Self { record, id });
        }
        Err(StoreError::Edited { path, cause: "its checksum does not match".into() })
    }
}

impl Draft {
    pub fn of(record: &Record) -> Self {
        let body = layout::body(record);
        Self { run: record.run.clone(), id: content::bytes(body.as_bytes()), body }
    }

    fn text(self, meta: &Meta) -> String {
        let meta = format!("{META}{},\n", serde_json::json!(meta));
        self.body + &meta + &closing(self.id, meta.as_bytes())
    }
}

fn closing(id: Hash, meta: &[u8]) -> String {
    format!("{CHECK}\"{}\"\n}}\n", Hash::chain([id, content::bytes(meta)]))
}

fn verified(text: &[u8]) -> Option<Hash> {
    let (body, tail) = text.split_at(memmem::rfind(text, META.as_bytes())?);
    let (meta, rest) = tail.split_at(memchr::memchr(b'\n', tail)? + 1);
    let id = content::bytes(body);
    (rest == closing(id, meta).as_bytes()).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;
    use crate::record::Status;

    fn sample() -> String {
        let mut record = Record { format: FORMAT, run: "a".into(), status: Status::Complete, ..Record::default() };
        record.values.insert("y".into(), Value::Float(0.25).into());
        Draft::of(&record).text(&record.meta)
    }

    fn parse(text: &str) -> Result<Stored, StoreError> {
        Stored::parse(Path::new("a.json"), text.as_bytes())
    }

    #[test]
    fn layout_and_line_ends_do_not_count() {
        let id = parse(&sample()).unwrap().id;
        let pretty = format!("{:#}", sample().parse::<serde_json::Value>().unwrap());
        assert_eq!(parse(&pretty).unwrap().id, id);
        assert_eq!(parse(&format!("\u{feff}{}", sample().replace('\n', "\r\n"))).unwrap().id, id);
    }

    #[test]
    fn each_kind_of_damage_is_named() {
        assert!(matches!(parse(&sample()[..40]), Err(StoreError::Damaged { .. })));
        assert!(matches!(parse(&sample().replace("0.25", "0.26")), Err(StoreError::Edited { .. })));
        assert!(matches!(parse(&sample().replace("\"format\": 1", "\"format\": 9")), Err(StoreError::TooNew { .. })));
        assert!(matches!(parse(&format!("<<<<<<< ours\n{}", sample())), Err(StoreError::Conflicted { .. })));
    }

    #[test]
    fn ids_cannot_leave_the_folder_or_collide() {
        let store = Store::new(Path::new("p"));
        assert_eq!(store.record_path("../x").parent(), store.record_path("x").parent());
        assert_ne!(store.record_path("A").to_string_lossy().to_lowercase(), store.record_path("a").to_string_lossy());
    }
}
