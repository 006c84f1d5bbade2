//! What `unstale.gate` asks of the engine. Every refusal is a `ValueError`.

use std::collections::BTreeMap;
use std::path::{self, PathBuf};
use std::sync::{Mutex, MutexGuard};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use unstale_engine::Project;
use unstale_engine::gate::sql::{self, Condition, Dialect, Fact};
use unstale_engine::gate::{self, Comparison, Names, Rows, currency, mongo};
use unstale_engine::pin::Pin;
use unstale_engine::store::Store;
use unstale_engine::store::parallel::lock;

type Statement = (String, Vec<String>);
type DriftRow = ([String; 3], Vec<String>);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Currency>()?;
    module.add_class::<SqlTable>()?;
    module.add_class::<MongoCollection>()
}

fn refused(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn rows(stamps: Option<&[String]>, outside: bool) -> Rows<'_> {
    stamps.map_or(Rows::Published, if outside { Rows::Outside } else { Rows::Among })
}

#[pyclass(frozen, module = "unstale._native")]
struct Currency(Mutex<currency::Currency>);

impl Currency {
    fn get(&self) -> MutexGuard<'_, currency::Currency> {
        lock(&self.0)
    }
}

#[pymethods]
impl Currency {
    #[classattr]
    const STAMP: &'static str = gate::STAMP;

    #[new]
    fn new(root: Option<PathBuf>, script: Option<PathBuf>) -> PyResult<Self> {
        let root = path::absolute(root.unwrap_or_else(|| Project::find_root(script.as_deref())))?;
        Ok(Self(Mutex::new(currency::Currency::new(Store::new(&root)))))
    }

    fn stamps(&self, today: Vec<String>) -> PyResult<Vec<String>> {
        Ok(self.get().stamps(today).map_err(refused)?.into_iter().collect())
    }

    fn drift(&self, stored: BTreeMap<String, String>, today: Vec<String>) -> PyResult<BTreeMap<String, Vec<DriftRow>>> {
        let today = today.iter().map(|json| Pin::from_json(json)).collect::<Result<Vec<_>, _>>().map_err(refused)?;
        let drifted = self.get().drift(stored, &today).map_err(refused)?.into_iter();
        Ok(drifted
            .map(|(stamp, rows)| (stamp, rows.into_iter().map(|r| ([r.subject, r.was, r.now], r.causes)).collect()))
            .collect())
    }
}

#[pyclass(frozen, module = "unstale._native")]
struct SqlTable(sql::Table);

fn dialect_named(name: &str) -> Dialect {
    if name == "sqlite" { Dialect::Sqlite } else { Dialect::Postgres }
}

#[pymethods]
impl SqlTable {
    #[new]
    fn new(dialect: &str, table: &str, schema: Option<String>) -> PyResult<Self> {
        Names::new(table)
            .and_then(|names| sql::Table::new(dialect_named(dialect), names, schema))
            .map(Self)
            .map_err(refused)
    }

    #[staticmethod]
    fn find_schema(dialect: &str) -> &'static str {
        dialect_named(dialect).find_schema()
    }

    fn inspect(&self) -> (&'static str, Vec<String>) {
        self.0.inspect()
    }

    fn exclude_others(&self) -> Option<(&'static str, Vec<String>)> {
        self.0.exclude_others()
    }

    fn is_adopted(&self, facts: Vec<Fact>) -> bool {
        self.0.is_adopted(&facts)
    }

    fn adopt(&self, facts: Vec<Fact>) -> PyResult<Vec<String>> {
        self.0.adopt(&facts).map_err(refused)
    }

    fn store_pin(&self) -> String {
        self.0.store_pin()
    }

    fn stored_pins(&self) -> String {
        self.0.stored_pins()
    }

    fn publish(&self, stamps: Vec<String>) -> Vec<Statement> {
        self.0.publish(&stamps)
    }

    fn write(&self, facts: Vec<Fact>, columns: Vec<String>, key: Vec<String>) -> String {
        self.0.write(&facts, &columns, &key)
    }

    fn select(
        &self,
        stamps: Option<Vec<String>>,
        outside: bool,
        conditions: Vec<(String, String, usize)>,
        order: Vec<(String, bool)>,
        limit: Option<u64>,
    ) -> PyResult<Statement> {
        let condition = |(column, comparison, values): (String, String, usize)| {
            Ok(Condition { column, comparison: Comparison::parse(&comparison).map_err(refused)?, values })
        };
        let conditions = conditions.into_iter().map(condition).collect::<PyResult<Vec<_>>>()?;
        Ok(self.0.select(rows(stamps.as_deref(), outside), &conditions, &order, limit))
    }
}

#[pyclass(frozen, module = "unstale._native")]
struct MongoCollection(Names);

impl MongoCollection {
    fn described(&self, listing: &str) -> PyResult<mongo::Collection> {
        mongo::Collection::new(self.0.clone(), listing).map_err(refused)
    }
}

#[pymethods]
impl MongoCollection {
    #[new]
    fn new(table: &str) -> PyResult<Self> {
        Names::new(table).map(Self).map_err(refused)
    }

    #[getter]
    fn table(&self) -> &str {
        &self.0.table
    }

    #[getter]
    fn view(&self) -> &str {
        &self.0.view
    }

    #[getter]
    fn pins(&self) -> &str {
        &self.0.pins
    }

    #[staticmethod]
    fn operator(field: &str, comparison: &str) -> PyResult<&'static str> {
        Comparison::parse(comparison).and_then(|comparison| mongo::operator(field, comparison)).map_err(refused)
    }

    fn is_adopted(&self, listing: &str) -> PyResult<bool> {
        Ok(self.described(listing)?.is_adopted())
    }

    fn adopt(&self, listing: &str) -> PyResult<Vec<String>> {
        self.described(listing)?.adopt().map_err(refused)
    }

    fn publish(&self, stamps: Vec<String>) -> String {
        mongo::publish(&self.0, &stamps)
    }

    fn select(&self, stamps: Option<Vec<String>>, outside: bool) -> (&str, String) {
        mongo::select(&self.0, rows(stamps.as_deref(), outside))
    }
}
