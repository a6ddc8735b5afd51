//! A cache that threads share.

use std::borrow::Borrow;

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use foldhash::HashMap;

/// A map that threads share, for results that are costly to compute. Two threads may both compute
/// the same value, which only costs time.
pub struct Memo<K, V>(RwLock<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(key)
            .cloned()
    }

    pub fn insert(&self, key: K, value: V) {
        self.write().insert(key, value);
    }

    pub fn remove(&self, key: &K) -> Option<V> {
        self.write().remove(key)
    }

    pub fn clear(&self) {
        self.write().clear();
    }

    pub fn get_or_default(&self, key: K) -> V
    where
        V: Default,
    {
        match self.get(&key) {
            Some(known) => known,
            None => self.write().entry(key).or_default().clone(),
        }
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<K, V>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Like [`Self::get_or_make`], for a value that can always be made.
    pub fn get_or_compute(&self, key: &K, make: impl FnOnce() -> V) -> V
    where
        K: Clone,
    {
        let Ok(value) = self.get_or_make(key, || Ok::<V, Infallible>(make()));
        value
    }

    /// The value under `key`, which `make` gives if there is none yet. A failure is not kept.
    pub fn get_or_make<Q, E>(&self, key: &Q, make: impl FnOnce() -> Result<V, E>) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(known) = self.get(key) {
            return Ok(known);
        }
        let value = make()?;
        self.insert(key.to_owned(), value.clone());
        Ok(value)
    }
}
