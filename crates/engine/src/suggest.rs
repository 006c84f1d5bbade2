//! "Did you mean" for names that people type.

use std::fmt;

/// Prints as `; did you mean "x"?`, or as nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suggestion(pub Option<String>);

pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Suggestion {
    let likeness = |name: &str| {
        let tail = name.rsplit(['.', '/']).next() == Some(typed);
        strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase()).max(if tail {
            0.7
        } else {
            0.0
        })
    };
    let best = known.into_iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    Suggestion(best.filter(|(score, _)| *score >= 0.55).map(|(_, name)| name.to_owned()))
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |name| write!(f, "; did you mean {name:?}?"))
    }
}
