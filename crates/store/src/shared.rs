//! Parts of records that repeat from one run to the next, held once.
//!
//! The runs of a sweep load the same files and packages, and that is most of each record.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use crate::parallel::lock;

/// Behaves as a `T`. Changing it makes a copy if others hold it too.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize)]
#[serde(transparent)]
pub struct Shared<T>(Arc<T>);

/// The parts read so far, by type and by the hash of their JSON text.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<FxHashMap<(TypeId, u128), Part>>>);

type Part = Arc<dyn Any + Send + Sync>;

thread_local!(static POOL: RefCell<Option<Pool>> = const { RefCell::new(None) });

impl Pool {
    /// What `read` deserialises from JSON text in memory is shared through this pool.
    pub fn during<R>(&self, read: impl FnOnce() -> R) -> R {
        let outer = POOL.replace(Some(self.clone()));
        let result = read();
        POOL.set(outer);
        result
    }

    fn part<T: DeserializeOwned + Any + Send + Sync>(&self, text: &str) -> serde_json::Result<Arc<T>> {
        let key = (TypeId::of::<T>(), xxh3_128(text.as_bytes()));
        let known = lock(&self.0).get(&key).cloned();
        let part = match known {
            Some(part) => part,
            None => {
                let new: Part = Arc::new(serde_json::from_str::<T>(text)?);
                lock(&self.0).entry(key).or_insert(new).clone()
            }
        };
        Ok(part.downcast().expect("the key holds the type"))
    }
}

impl<'de, T: DeserializeOwned + Any + Send + Sync> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match POOL.with_borrow(Clone::clone) {
            Some(pool) => pool.part(<&RawValue>::deserialize(from)?.get()).map(Self).map_err(de::Error::custom),
            None => T::deserialize(from).map(Self::from),
        }
    }
}

impl<T> Shared<T> {
    /// The same for two that share their value, while either lives.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_are_held_once_and_change_apart() {
        let read = || serde_json::from_str::<Vec<Shared<Vec<u8>>>>("[[1], [1], [2]]").unwrap();
        let mut parts = Pool::default().during(read);
        assert_eq!(parts, read());
        assert!(parts[0].address() == parts[1].address() && parts[1].address() != parts[2].address());
        parts[0].push(7);
        assert_eq!((&**parts[0], &**parts[1]), (&[1, 7][..], &[1][..]));
    }
}
