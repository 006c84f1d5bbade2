//! Recorded values, and their JSON form: plain where JSON is exact, tagged with a `$` key where it is not.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value as Json, json};
use unstale_syntax::Hash;

#[derive(Clone, Debug)]
pub enum Value {
    None,
    Bool(bool),
    /// Decimal digits, of any length.
    Int(String),
    Float(f64),
    Str(String),
    List(Vec<Value>),
    Tuple(Vec<Value>),
    Dict(Vec<(Value, Value)>),
    Stat(Stat),
    /// A value that Python makes again by type, such as `numpy.float32` or `decimal.Decimal`.
    Typed(String, Box<Value>),
}

/// A sample's mean, standard deviation (with n - 1) and size.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub mean: f64,
    pub std: f64,
    pub n: u64,
}

impl Stat {
    pub fn of(samples: &[f64]) -> Self {
        let n = samples.len() as f64;
        let rough = samples.iter().sum::<f64>() / n;
        let drift = samples.iter().map(|x| x - rough).sum::<f64>() / n;
        let mean = if rough.is_finite() { rough + drift } else { rough };
        let squares: f64 = samples.iter().map(|x| (x - mean).powi(2)).sum();
        Self { mean, std: if n > 1.0 { (squares / (n - 1.0)).sqrt() } else { 0.0 }, n: samples.len() as u64 }
    }

    /// Half the width of the 95% confidence interval of the mean, by Student's t.
    pub fn ci95(&self) -> f64 {
        const SMALL: [f64; 9] =
            [12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004, 2.262157];
        // Fisher's expansion of the quantile in 1 / degrees of freedom.
        const SERIES: [f64; 6] = [1.959964, 2.372271, 2.822499, 2.555850, 1.589534, 0.732898];
        let Some(freedom) = self.n.checked_sub(1).filter(|&freedom| freedom > 0) else { return f64::NAN };
        let series = || SERIES.iter().rev().fold(0.0, |sum, term| sum / freedom as f64 + term);
        SMALL.get(freedom as usize - 1).copied().unwrap_or_else(series) * self.std / (self.n as f64).sqrt()
    }
}

impl Value {
    /// Differs whenever the value or its type does: 3 is not 3.0.
    pub fn hash(&self) -> Hash {
        Hash::of(self.to_json().to_string().as_bytes())
    }

    /// The value without its Python type.
    pub fn plain(&self) -> &Self {
        if let Self::Typed(_, inner) = self { inner } else { self }
    }

    pub fn to_json(&self) -> Json {
        let all = |items: &[Self]| items.iter().map(Self::to_json).collect::<Json>();
        match self {
            Self::None => Json::Null,
            Self::Bool(value) => json!(value),
            Self::Int(digits) => digits.parse::<i64>().map_or_else(|_| json!({"$int": digits}), Json::from),
            Self::Float(value) if value.is_finite() => json!(value),
            Self::Float(value) => json!({"$float": value.to_string()}),
            Self::Str(text) => json!(text),
            Self::List(items) => all(items),
            Self::Tuple(items) => json!({"$tuple": all(items)}),
            Self::Dict(pairs) => {
                let object = pairs.iter().map(|(key, value)| match key {
                    Self::Str(key) if !key.starts_with('$') => Some((key.clone(), value.to_json())),
                    _ => None,
                });
                let tagged =
                    || json!({"$dict": pairs.iter().map(|(k, v)| json!([k.to_json(), v.to_json()])).collect::<Json>()});
                object.collect::<Option<_>>().map_or_else(tagged, Json::Object)
            }
            Self::Stat(stat) => json!({"$stat": {
                "mean": Self::Float(stat.mean).to_json(), "std": Self::Float(stat.std).to_json(), "n": stat.n,
            }}),
            Self::Typed(name, inner) => json!({"$type": name, "value": inner.to_json()}),
        }
    }

    pub fn from_json(json: &Json) -> Option<Self> {
        let all = |items: &Json| items.as_array()?.iter().map(Self::from_json).collect::<Option<Vec<_>>>();
        let float = |json: &Json| json.as_f64().or_else(|| json["$float"].as_str()?.parse().ok());
        Some(match json {
            Json::Null => Self::None,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) if number.is_f64() => Self::Float(number.as_f64()?),
            Json::Number(number) => Self::Int(number.to_string()),
            Json::String(text) => Self::Str(text.clone()),
            Json::Array(_) => Self::List(all(json)?),
            Json::Object(fields) => match fields.iter().find(|(key, _)| key.starts_with('$')) {
                None => Self::Dict(
                    fields
                        .iter()
                        .map(|(k, v)| Some((Self::Str(k.clone()), Self::from_json(v)?)))
                        .collect::<Option<_>>()?,
                ),
                Some((tag, body)) => match tag.as_str() {
                    "$int" => Self::Int(body.as_str()?.to_owned()),
                    "$float" => Self::Float(float(json)?),
                    "$tuple" => Self::Tuple(all(body)?),
                    "$dict" => {
                        let pair = |pair: &Json| Some((Self::from_json(&pair[0])?, Self::from_json(&pair[1])?));
                        Self::Dict(body.as_array()?.iter().map(pair).collect::<Option<_>>()?)
                    }
                    "$stat" => Self::Stat(Stat {
                        mean: float(&body["mean"])?,
                        std: float(&body["std"])?,
                        n: body["n"].as_u64()?,
                    }),
                    "$type" => Self::Typed(body.as_str()?.to_owned(), Box::new(Self::from_json(&json["value"])?)),
                    _ => return None,
                },
            },
        })
    }
}

/// Equal when stored alike, so NaN equals NaN.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.hash() == other.hash()
    }
}

/// Much as Python would print it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: &[Self]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Int(digits) => f.write_str(digits),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Str(text) => write!(f, "{text:?}"),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Tuple(items) => write!(f, "({})", joined(items)),
            Self::Dict(pairs) => {
                write!(f, "{{{}}}", pairs.iter().map(|(k, v)| format!("{k}: {v}")).collect::<Vec<_>>().join(", "))
            }
            Self::Stat(stat) => write!(f, "{:?} ± {:?} (n={})", stat.mean, stat.std, stat.n),
            Self::Typed(_, inner) => inner.fmt(f),
        }
    }
}

/// Binary formats carry the JSON text.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { self.to_json().serialize(to) } else { self.to_json().to_string().serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = if from.is_human_readable() {
            Json::deserialize(from)?
        } else {
            String::deserialize(from)?.parse().map_err(de::Error::custom)?
        };
        Self::from_json(&json).ok_or_else(|| de::Error::custom(format!("{json} is not a value")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_values_round_trip() {
        let values = [
            Value::Float(f64::NAN),
            Value::Float(f64::NEG_INFINITY),
            Value::Float(-0.0),
            Value::Float(3.0),
            Value::Float(1e300),
            Value::Int("3".into()),
            Value::Int("9".repeat(50)),
            Value::Tuple(vec![Value::None]),
            Value::Dict(vec![(Value::Str("$int".into()), Value::Bool(true))]),
            Value::Dict(vec![(Value::Int("1".into()), Value::Stat(Stat::of(&[1.0, 2.0])))]),
            Value::Typed("numpy.float32".into(), Box::new(Value::Float(0.1))),
        ];
        for value in values {
            let back: Value = serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap();
            assert_eq!(format!("{back:?}"), format!("{value:?}"));
        }
    }

    #[test]
    fn intervals_follow_students_t() {
        for (n, t) in [(2, 12.7062), (11, 2.22814), (31, 2.04227), (1001, 1.96234)] {
            let stat = Stat { mean: 0.0, std: (n as f64).sqrt(), n };
            assert!((stat.ci95() - t).abs() < 1e-4, "n={n}: {}", stat.ci95());
        }
    }
}
