//! The 64-bit hash that every record and report uses.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

/// The first eight bytes of a digest, written as 16 hex characters.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub u64);

impl Hash {
    /// SHA-256 of `bytes`, cut.
    pub fn of(bytes: &[u8]) -> Self {
        Self::cut(&Sha256::digest(bytes).into())
    }

    /// One hash for a sequence of hashes; their order counts.
    pub fn chain(parts: impl IntoIterator<Item = Hash>) -> Self {
        let mut sha = Sha256::new();
        parts.into_iter().for_each(|part| sha.update(part.0.to_be_bytes()));
        Self::cut(&sha.finalize().into())
    }

    pub fn cut(digest: &[u8; 32]) -> Self {
        Self(u64::from_be_bytes(std::array::from_fn(|at| digest[at])))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Hash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let value = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        value.map(Self).ok_or("a hash is 16 hex characters")
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.to_le_bytes().serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Hex;
        impl de::Visitor<'_> for Hex {
            type Value = Hash;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("16 hex characters")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Hash, E> {
                text.parse().map_err(E::custom)
            }
        }
        if from.is_human_readable() {
            from.deserialize_str(Hex)
        } else {
            Deserialize::deserialize(from).map(|bytes| Self(u64::from_le_bytes(bytes)))
        }
    }
}
