//! The SQL of a gate. Names are always quoted, and values always travel as numbered parameters.

use super::{Comparison, Names, Rows, STAMP};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// A row of [`Table::inspect`]: an object's role, and the name of one of its columns or else its own.
pub type Fact = (String, String);

/// One test of a `WHERE` clause. `values` counts its parameters: none to test for null, any number for `In`.
pub struct Condition {
    pub column: String,
    pub comparison: Comparison,
    pub values: usize,
}

pub struct Table {
    dialect: Dialect,
    names: Names,
    schema: String,
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn with_role<'a>(facts: &'a [Fact], role: &'a str) -> impl Iterator<Item = &'a str> {
    facts.iter().filter(move |fact| fact.0 == role).map(|fact| fact.1.as_str())
}

fn has(facts: &[Fact], role: &str) -> bool {
    with_role(facts, role).next().is_some()
}

impl Dialect {
    /// A query, given a table's name, for the schema in which the connection finds it.
    pub fn find_schema(self) -> &'static str {
        match self {
            Self::Sqlite => "SELECT 'main' WHERE ?1 IS NOT NULL",
            Self::Postgres => {
                "SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
                 WHERE pg_class.oid = to_regclass(quote_ident($1))"
            }
        }
    }

    fn parameter(self, number: usize) -> String {
        format!("{}{number}", if self == Self::Sqlite { '?' } else { '$' })
    }

    /// A query for the strings in a parameter that holds a JSON array.
    fn strings_in(self, number: usize) -> String {
        match self {
            Self::Sqlite => format!("SELECT value FROM json_each(?{number})"),
            Self::Postgres => format!("SELECT json_array_elements_text(${number}::json)"),
        }
    }
}

impl Table {
    /// `schema` is `None` if [`Dialect::find_schema`] found nothing.
    pub fn new(dialect: Dialect, names: Names, schema: Option<String>) -> Result<Self, Error> {
        Ok(Self { dialect, schema: schema.ok_or_else(|| names.no_such_table())?, names })
    }

    /// SQLite gets plain names: a view that names its schema breaks when the file is attached under another name.
    fn path(&self, name: &str) -> String {
        match self.dialect {
            Dialect::Sqlite => quote(name),
            Dialect::Postgres => format!("{}.{}", quote(&self.schema), quote(name)),
        }
    }

    fn trigger(&self, event: &str) -> String {
        format!("unstale_{event}_{}", self.names.table)
    }

    /// A query and its parameters for the [`Fact`]s about the table. The roles are `column`; `replaceable`, a column
    /// that is neither generated nor in the primary key; `view`, a column of the view; `published`; and `guard`.
    pub fn inspect(&self) -> (&'static str, Vec<String>) {
        let Names { table, view, published, .. } = &self.names;
        match self.dialect {
            Dialect::Sqlite => (
                "WITH object AS (SELECT type, name COLLATE NOCASE AS name FROM sqlite_master) \
                 SELECT 'column', name FROM pragma_table_xinfo(?1) WHERE ?1 IN (SELECT name FROM object WHERE type = 'table') \
                 UNION ALL SELECT 'replaceable', name FROM pragma_table_info(?1) WHERE pk = 0 \
                 UNION ALL SELECT 'view', name FROM object WHERE name = ?2 \
                 UNION ALL SELECT 'published', name FROM object WHERE name = ?3 \
                 UNION ALL SELECT 'guard', '' WHERE 2 = (SELECT count(*) FROM object WHERE name IN (?4, ?5))",
                vec![table.clone(), view.clone(), published.clone(), self.trigger("insert"), self.trigger("update")],
            ),
            Dialect::Postgres => (
                "WITH field AS (SELECT * FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped) \
                 SELECT 'column', attname::text FROM field WHERE attrelid = to_regclass($1) \
                 UNION ALL SELECT 'replaceable', attname FROM field WHERE attrelid = to_regclass($1) \
                    AND attgenerated = '' AND attidentity = '' AND NOT EXISTS \
                    (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey)) \
                 UNION ALL SELECT 'view', attname FROM field WHERE attrelid = to_regclass($2) \
                 UNION ALL SELECT 'published', '' WHERE to_regclass($3) IS NOT NULL \
                 UNION ALL SELECT 'guard', '' FROM pg_constraint \
                    WHERE conrelid = to_regclass($1) AND conname = 'unstale_stamp_required'",
                [table, view, published].map(|name| self.path(name)).into(),
            ),
        }
    }

    /// A statement that keeps other adopters and publishers waiting until the transaction ends. SQLite has one writer.
    pub fn exclude_others(&self) -> Option<(&'static str, Vec<String>)> {
        let lock = ("SELECT pg_advisory_xact_lock(hashtext($1))", vec![self.path(&self.names.published)]);
        (self.dialect == Dialect::Postgres).then_some(lock)
    }

    pub fn is_adopted(&self, facts: &[Fact]) -> bool {
        ["guard", "published", "view"].iter().all(|role| has(facts, role))
    }

    /// The statements that add whatever the gate lacks. They change no row.
    pub fn adopt(&self, facts: &[Fact]) -> Result<Vec<String>, Error> {
        if !has(facts, "column") {
            return Err(self.names.no_such_table());
        }
        let (table, pins) = (self.path(&self.names.table), self.path(&self.names.pins));
        let mut statements = Vec::new();
        if !has(facts, "published") {
            if has(facts, "view") {
                return Err(self.names.view_is_taken());
            }
            statements.push(format!("CREATE TABLE IF NOT EXISTS {pins} (stamp TEXT PRIMARY KEY, pin TEXT NOT NULL)"));
            statements.push(format!("CREATE TABLE {} (stamp TEXT PRIMARY KEY)", self.path(&self.names.published)));
        }
        if !with_role(facts, "column").any(|column| column == STAMP) {
            statements.push(format!("ALTER TABLE {table} ADD COLUMN {STAMP} TEXT"));
        }
        if !has(facts, "guard") {
            statements.extend(self.guard(&table));
        }
        statements.extend(self.view(facts));
        Ok(statements)
    }

    fn guard(&self, table: &str) -> Vec<String> {
        let trigger = |event: &str| {
            format!(
                "CREATE TRIGGER IF NOT EXISTS {} BEFORE {event} ON {table} WHEN coalesce(NEW.{STAMP}, '') = '' \
                 BEGIN SELECT RAISE(ABORT, 'a row cannot be written without its {STAMP}'); END",
                quote(&self.trigger(event))
            )
        };
        match self.dialect {
            Dialect::Sqlite => ["insert", "update"].map(trigger).into(),
            // `NOT VALID` spares the rows that are already there.
            Dialect::Postgres => vec![format!(
                "ALTER TABLE {table} ADD CONSTRAINT unstale_stamp_required CHECK (coalesce({STAMP}, '') <> '') NOT VALID"
            )],
        }
    }

    fn view(&self, facts: &[Fact]) -> Option<String> {
        // PostgreSQL fixes a view's columns when it is made, so it must be told of those added since.
        let lacks_columns = with_role(facts, "view").count() < with_role(facts, "column").count();
        let create = match self.dialect {
            Dialect::Sqlite => (!has(facts, "view")).then_some("CREATE")?,
            Dialect::Postgres => lacks_columns.then_some("CREATE OR REPLACE")?,
        };
        let [view, table, published] =
            [&self.names.view, &self.names.table, &self.names.published].map(|n| self.path(n));
        let current = is_among(&format!("SELECT stamp FROM {published}"));
        Some(format!("{create} VIEW {view} AS SELECT t.* FROM {table} AS t WHERE {current}"))
    }

    /// Takes a stamp and its pin.
    pub fn store_pin(&self) -> String {
        let values = list([1, 2].map(|number| self.dialect.parameter(number)));
        format!("INSERT INTO {} (stamp, pin) VALUES ({values}) ON CONFLICT DO NOTHING", self.path(&self.names.pins))
    }

    pub fn stored_pins(&self) -> String {
        format!("SELECT stamp, pin FROM {}", self.path(&self.names.pins))
    }

    /// Statements, with their parameters, that make `stamps` the only published ones.
    pub fn publish(&self, stamps: &[String]) -> Vec<(String, Vec<String>)> {
        let published = self.path(&self.names.published);
        let insert = format!("INSERT INTO {published} (stamp) {}", self.dialect.strings_in(1));
        vec![(format!("DELETE FROM {published}"), Vec::new()), (insert, vec![serde_json::json!(stamps).to_string()])]
    }

    /// Takes a value for each of `columns`. A row with the same `key` is replaced whole: a column that is not given
    /// returns to its default, since its old value would otherwise pass for current under the new stamp.
    pub fn write(&self, facts: &[Fact], columns: &[String], key: &[String]) -> String {
        let quoted = |names: &[String]| list(names.iter().map(|name| quote(name)));
        let values = list((1..=columns.len()).map(|number| self.dialect.parameter(number)));
        let insert = format!("INSERT INTO {} ({}) VALUES ({values})", self.path(&self.names.table), quoted(columns));
        if key.is_empty() {
            return insert;
        }
        let replaced = with_role(facts, "replaceable").filter(|column| !key.iter().any(|part| part == column));
        let assignments = list(replaced.map(quote).map(|column| format!("{column} = excluded.{column}")));
        format!("{insert} ON CONFLICT ({}) DO UPDATE SET {assignments}", quoted(key))
    }

    /// A query and its first parameters; the values of `conditions` follow them. `order` says whether each column descends.
    pub fn select(
        &self,
        rows: Rows,
        conditions: &[Condition],
        order: &[(String, bool)],
        limit: Option<u64>,
    ) -> (String, Vec<String>) {
        let listed = is_among(&self.dialect.strings_in(1));
        let (source, guard, stamps) = match rows {
            Rows::Among(stamps) => (&self.names.table, listed, Some(stamps)),
            Rows::Outside(stamps) => (&self.names.table, format!("NOT ({listed})"), Some(stamps)),
            Rows::Published => (&self.names.view, "TRUE".into(), None),
        };
        let parameters: Vec<_> = stamps.map(|stamps| serde_json::json!(stamps).to_string()).into_iter().collect();
        let mut numbers = (parameters.len() + 1..).map(|number| self.dialect.parameter(number));
        let mut sql = format!("SELECT t.* FROM {} AS t WHERE {guard}", self.path(source));
        for condition in conditions {
            sql += &format!(" AND {}", condition.sql(&list(numbers.by_ref().take(condition.values))));
        }
        if !order.is_empty() {
            let term = |(name, down): &(String, bool)| column(name) + if *down { " DESC" } else { "" };
            sql += &format!(" ORDER BY {}", list(order.iter().map(term)));
        }
        sql.extend(limit.map(|limit| format!(" LIMIT {limit}")));
        (sql, parameters)
    }
}

/// With its table, because SQLite reads a misspelt name that stands alone in double quotes as a string.
fn column(name: &str) -> String {
    format!("t.{}", quote(name))
}

/// `IS TRUE` keeps the planner from making this a join, so the user's own index still gives the order.
fn is_among(stamps: &str) -> String {
    format!("(t.{STAMP} IN ({stamps})) IS TRUE")
}

impl Condition {
    fn sql(&self, values: &str) -> String {
        let column = column(&self.column);
        match self.comparison {
            Comparison::Equal if self.values == 0 => format!("{column} IS NULL"),
            _ if self.values == 0 => "FALSE".into(),
            Comparison::Equal => format!("{column} = {values}"),
            Comparison::Less => format!("{column} < {values}"),
            Comparison::AtMost => format!("{column} <= {values}"),
            Comparison::Greater => format!("{column} > {values}"),
            Comparison::AtLeast => format!("{column} >= {values}"),
            Comparison::In => format!("{column} IN ({values})"),
        }
    }
}
