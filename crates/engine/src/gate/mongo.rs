//! The MongoDB commands of a gate, as Extended JSON text, in which a command's name must come first.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Comparison, Names, Rows, STAMP};
use crate::Error;

/// An entry of `listCollections`.
#[derive(Deserialize)]
struct Listed {
    name: String,
    options: Options,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// Kept as text, since the order of keys can matter.
    validator: Option<Box<RawValue>>,
    validation_level: Option<String>,
    validation_action: Option<String>,
    collation: Option<Value>,
    view_on: Option<String>,
    #[serde(default)]
    pipeline: Value,
}

/// A collection as the server described it.
pub struct Collection {
    names: Names,
    listed: BTreeMap<String, Options>,
}

/// A string, since `$in` would also match an array that holds a current stamp.
fn stamp_rule() -> Value {
    json!({ "$jsonSchema": { "required": [STAMP], "properties": { STAMP: { "bsonType": "string", "minLength": 1 } } } })
}

fn requires_stamp(validator: &Value) -> bool {
    *validator == stamp_rule() || validator["$and"].as_array().is_some_and(|rules| rules.iter().any(requires_stamp))
}

/// A literal list is many times faster than a `$lookup` of the published stamps.
fn pipeline(stamps: &[String]) -> Value {
    json!([{ "$match": { STAMP: { "$in": stamps } } }])
}

impl Options {
    fn own_rule(&self) -> Option<&str> {
        self.validator.as_deref().map(RawValue::get).filter(|&rule| rule != "{}")
    }

    fn is_enforced(&self) -> bool {
        self.validation_level.as_deref().is_none_or(|level| level == "strict")
            && self.validation_action.as_deref() != Some("warn")
    }

    fn is_guarded(&self) -> bool {
        let validator = self.own_rule().and_then(|rule| serde_json::from_str(rule).ok());
        self.is_enforced() && validator.is_some_and(|validator| requires_stamp(&validator))
    }
}

impl Collection {
    /// `listing` is the server's entries for the collection and its view, as a JSON array.
    pub fn new(names: Names, listing: &str) -> Result<Self, Error> {
        let listed: Vec<Listed> = serde_json::from_str(listing)
            .map_err(|error| Error::Refused(format!("cannot read the list of collections: {error}")))?;
        Ok(Self { names, listed: listed.into_iter().map(|entry| (entry.name, entry.options)).collect() })
    }

    fn has_view(&self) -> bool {
        self.listed.get(&self.names.view).is_some_and(|view| {
            view.view_on.as_ref() == Some(&self.names.table) && view.pipeline[0]["$match"][STAMP]["$in"].is_array()
        })
    }

    pub fn is_adopted(&self) -> bool {
        self.has_view() && self.listed.get(&self.names.table).is_some_and(Options::is_guarded)
    }

    /// The commands that add whatever the gate lacks. They cannot share a transaction, but each can be repeated.
    pub fn adopt(&self) -> Result<Vec<String>, Error> {
        let options = self.listed.get(&self.names.table).filter(|options| options.view_on.is_none());
        let options = options.ok_or_else(|| self.names.no_such_table())?;
        let mut commands = Vec::new();
        if !self.has_view() {
            commands.push(self.create_view(options)?);
        }
        if !options.is_guarded() {
            commands.push(self.guard(options)?);
        }
        Ok(commands)
    }

    /// A view does not inherit its collection's collation, without which it could not use the indexes.
    fn create_view(&self, options: &Options) -> Result<String, Error> {
        if self.listed.contains_key(&self.names.view) {
            return Err(self.names.view_is_taken());
        }
        let collation =
            options.collation.as_ref().map(|value| format!(r#", "collation": {value}"#)).unwrap_or_default();
        Ok(format!(r#"{{"create": {}{collation}}}"#, view_fields(&self.names, &[])))
    }

    fn guard(&self, options: &Options) -> Result<String, Error> {
        let validator = match options.own_rule() {
            None => stamp_rule().to_string(),
            Some(own) if options.is_enforced() => format!(r#"{{"$and": [{own}, {}]}}"#, stamp_rule()),
            Some(_) => {
                return Err(Error::Refused(format!(
                    "{:?} has a validator that is not fully enforced, and the gate would enforce it; \
                     remove it, or set validationLevel to \"strict\" and validationAction to \"error\"",
                    self.names.table
                )));
            }
        };
        Ok(format!(
            r#"{{"collMod": {}, "validator": {validator}, "validationLevel": "strict", "validationAction": "error"}}"#,
            json!(self.names.table)
        ))
    }
}

fn view_fields(names: &Names, stamps: &[String]) -> String {
    format!(r#"{}, "viewOn": {}, "pipeline": {}"#, json!(names.view), json!(names.table), pipeline(stamps))
}

/// The command that makes `stamps` the only published ones.
pub fn publish(names: &Names, stamps: &[String]) -> String {
    format!(r#"{{"collMod": {}}}"#, view_fields(names, stamps))
}

/// The collection to read, and the filter that picks `rows` from it.
pub fn select<'a>(names: &'a Names, rows: Rows) -> (&'a str, String) {
    match rows {
        Rows::Among(stamps) => (&names.table, json!({ STAMP: { "$in": stamps } }).to_string()),
        Rows::Outside(stamps) => (&names.table, json!({ STAMP: { "$nin": stamps } }).to_string()),
        Rows::Published => (&names.view, "{}".into()),
    }
}

/// The query operator for a comparison. Behind one, a user's value is never taken for an operator itself.
pub fn operator(field: &str, comparison: Comparison) -> Result<&'static str, Error> {
    if field.starts_with('$') {
        return Err(Error::Refused(format!("{field:?} is an operator, not the name of a field")));
    }
    Ok(match comparison {
        Comparison::Equal => "$eq",
        Comparison::Less => "$lt",
        Comparison::AtMost => "$lte",
        Comparison::Greater => "$gt",
        Comparison::AtLeast => "$gte",
        Comparison::In => "$in",
    })
}
