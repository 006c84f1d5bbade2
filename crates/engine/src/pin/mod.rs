//! Pins: the two hashes of a config-driven result, one for the document and one for the code that it reaches.

mod document;
mod drift;
mod load;
mod yaml;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unstale_syntax::{Encoder, Hash};

pub use document::Document;
pub use drift::{Drift, drift};
pub use load::DocumentError;

const FORMAT: u32 = 1;

/// What one entry, or the shared path, came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Digest {
    /// `None` for a name that the registry does not have.
    #[serde(rename = "digest")]
    pub hash: Option<Hash>,
    /// A hash for each helper, constant, file and package, by name. They explain a drift and never decide one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<String, Hash>,
    /// Each thing that is covered less exactly than by its source or value, and how.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<String>,
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.hash {
            Some(hash) => hash.fmt(f),
            None => f.write_str("missing"),
        }
    }
}

/// The digests of some entries, by name.
pub type Entries = BTreeMap<String, Arc<Digest>>;

/// One hash for the shared path and these entries.
pub fn engine_digest(evaluator: &Digest, entries: &Entries) -> Hash {
    let mut encoder = Encoder::new("");
    encoder.hash(evaluator.hash.unwrap_or_default());
    for (name, entry) in entries {
        encoder.text(name).hash(entry.hash.unwrap_or_default());
    }
    encoder.finish()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    format: u32,
    /// What the registry holds, such as `indicator`.
    pub kind: String,
    /// SHA-256 of the document, as 64 hex characters.
    pub version_id: String,
    pub engine_digest: Hash,
    pub entries: Entries,
    pub evaluator: Arc<Digest>,
}

#[derive(Debug, thiserror::Error)]
pub enum PinError {
    #[error("malformed pin: {0}; pass the text that `to_json()` gave, or pin the document again")]
    Malformed(String),
    #[error("the pin has format {0}, and this unstale reads format {FORMAT}; upgrade unstale")]
    TooNew(u32),
}

impl Pin {
    pub fn new(kind: String, version_id: String, evaluator: Arc<Digest>, entries: Entries) -> Self {
        let engine_digest = engine_digest(&evaluator, &entries);
        Self { format: FORMAT, kind, version_id, engine_digest, entries, evaluator }
    }

    /// Both hashes in one short string, for a column.
    pub fn stamp(&self) -> String {
        format!("{:.16}-{}", self.version_id, self.engine_digest)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a pin has only text keys")
    }

    pub fn from_json(text: &str) -> Result<Self, PinError> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let malformed = |error: serde_json::Error| PinError::Malformed(error.to_string());
        match serde_json::from_str::<Head>(text).map_err(malformed)?.format {
            format if format > FORMAT => Err(PinError::TooNew(format)),
            _ => serde_json::from_str::<Self>(text).map_err(malformed)?.checked(),
        }
    }

    /// Refuses a deserialised pin whose fields do not agree.
    pub fn checked(self) -> Result<Self, PinError> {
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let fault = if self.format != FORMAT {
            "its format is unknown"
        } else if self.version_id.len() != 64 || !self.version_id.bytes().all(is_hex) {
            "version_id is not 64 hex characters"
        } else if self.engine_digest != engine_digest(&self.evaluator, &self.entries) {
            "engine_digest does not match its entries"
        } else {
            return Ok(self);
        };
        Err(PinError::Malformed(fault.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(hash: u64, parts: &[(&str, u64)]) -> Arc<Digest> {
        let parts = parts.iter().map(|&(name, hash)| (name.to_owned(), Hash(hash))).collect();
        Arc::new(Digest { hash: Some(Hash(hash)), parts, fallbacks: Vec::new() })
    }

    fn pin(document: &str, evaluator: u64, entries: &[(&str, Arc<Digest>)]) -> Pin {
        let entries = entries.iter().map(|(name, digest)| ((*name).to_owned(), digest.clone())).collect();
        Pin::new("indicator".into(), document.repeat(64), digest(evaluator, &[]), entries)
    }

    #[test]
    fn json_round_trips_and_damage_is_refused() {
        let pin = pin("a", 1, &[("rsi", digest(2, &[("m.f", 3)])), ("gone", Arc::default())]);
        let text = pin.to_json();
        assert_eq!(Pin::from_json(&text).unwrap(), pin);
        let error = |text: &str| Pin::from_json(text).unwrap_err().to_string();
        assert!(error(&text[..40]).starts_with("malformed pin"));
        assert!(error(&text.replace("\"rsi\"", "\"ema\"")).contains("does not match its entries"));
        assert!(error(&text.replacen("aaaa", "", 1)).contains("version_id"));
        assert!(error(&text.replace("\"format\":1", "\"format\":2")).contains("upgrade"));
    }

    #[test]
    fn drift_names_each_subject_once_with_its_causes() {
        let same = ("sma", digest(9, &[("m.renamed", 1)]));
        let was = pin("a", 1, &[("rsi", digest(2, &[("m.f", 3), ("m.K", 4)])), ("ema", digest(5, &[])), same]);
        let same = ("sma", digest(9, &[("m.other", 1)]));
        let now = pin("b", 6, &[("rsi", digest(7, &[("m.g", 3), ("m.K", 8), ("m.new", 1)])), same]);
        assert_eq!(drift(&was, &was), []);
        let rows = drift(&was, &now);
        let subjects: Vec<&str> = rows.iter().map(|row| row.subject.as_str()).collect();
        assert_eq!(subjects, ["indicator:ema", "indicator:rsi", "evaluator", "document"]);
        assert_eq!(rows[0].now, "absent");
        assert_eq!(rows[1].causes, ["m.K changed", "m.new added"]);
    }
}
