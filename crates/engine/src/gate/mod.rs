//! The read path: which stored rows are current, and the database objects that enforce it.
//!
//! This module decides and writes the statements. The Python package sends them over the user's connections.

pub mod accept;
pub mod currency;
pub mod live;
pub mod lock;
pub mod mongo;
pub mod sql;

use crate::Error;

/// The column or field that holds a row's stamp.
pub const STAMP: &str = "unstale_stamp";

/// PostgreSQL silently cuts names at 63 bytes, and the longest that we derive adds 18.
const LONGEST_NAME: usize = 45;

/// A guarded table or collection, and the names of what a gate keeps beside it.
#[derive(Clone, Debug)]
pub struct Names {
    pub table: String,
    /// Shows the rows whose stamps are published.
    pub view: String,
    /// Holds the pin behind each stamp that was ever written.
    pub pins: String,
    /// Holds the published stamps, in SQL databases.
    pub published: String,
}

impl Names {
    pub fn new(table: &str) -> Result<Self, Error> {
        if table.is_empty() || table.len() > LONGEST_NAME || table.contains('\0') {
            return Err(Error::Refused(format!("{table:?} cannot be guarded: a name has 1 to {LONGEST_NAME} bytes")));
        }
        Ok(Self {
            table: table.into(),
            view: format!("{table}_current"),
            pins: format!("unstale_pins_{table}"),
            published: format!("unstale_published_{table}"),
        })
    }

    fn no_such_table(&self) -> Error {
        Error::Refused(format!("there is no table or collection named {:?}; create it first", self.table))
    }

    fn view_is_taken(&self) -> Error {
        Error::Refused(format!("the name {:?}, which the gate needs for its view, is taken; rename that", self.view))
    }
}

/// The rows to read, by their stamps.
#[derive(Clone, Copy, Debug)]
pub enum Rows<'a> {
    Among(&'a [String]),
    /// Includes the rows that have no stamp.
    Outside(&'a [String]),
    Published,
}

/// How a column is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
}

impl Comparison {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(match text {
            "=" | "==" => Self::Equal,
            "<" => Self::Less,
            "<=" => Self::AtMost,
            ">" => Self::Greater,
            ">=" => Self::AtLeast,
            "in" => Self::In,
            _ => return Err(Error::Refused(format!("{text:?} is not a comparison; use =, <, <=, >, >= or in"))),
        })
    }
}
