//! Not a shell's parse: only enough of one to find the words that are paths or programs.

use std::collections::BTreeMap;

use crate::secrets::is_variable_name;

const MOST_EXPANSIONS: usize = 1000;

pub type Variables = BTreeMap<String, String>;

/// The text of each simple command, split at the operators that stand outside quotes.
pub fn commands(text: &str) -> Vec<&str> {
    let (mut found, mut start, mut quote) = (Vec::new(), 0, None);
    let mut characters = text.char_indices().chain([(text.len(), '\n')]);
    while let Some((at, c)) = characters.next() {
        match (quote, c) {
            (None | Some('"'), '\\') if at + 1 < text.len() => _ = characters.next(),
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '\'' | '"') => quote = Some(c),
            (None, '#') if at == start || text[..at].ends_with([' ', '\t']) => {
                found.push(&text[start..at]);
                start = characters.find(|(_, c)| *c == '\n').map_or(at, |(end, _)| end) + 1;
            }
            (None, ';' | '|' | '&' | '(' | ')' | '`' | '\n') => {
                found.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    // An apostrophe in a here-document opens no quote.
    if let Some((line, rest)) = quote.and_then(|_| text[start..].split_once('\n').or(Some((&text[start..], "")))) {
        found
            .extend([line].into_iter().chain(rest.lines()).flat_map(|line| line.split([';', '|', '&', '(', ')', '`'])));
    }
    found
}

/// A command's words, with `~`, braces and the variables that are known filled in.
pub fn words(command: &str, variables: &Variables) -> Vec<String> {
    let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(str::to_owned).collect());
    words.iter().flat_map(|word| without_braces(filled(word, variables))).collect()
}

fn filled(word: &str, variables: &Variables) -> String {
    let word = word.strip_prefix("~/").map_or_else(|| word.to_owned(), |below| format!("$HOME/{below}"));
    let mut pieces = word.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let plain =
            || piece.split_at(piece.find(|c: char| c != '_' && !c.is_ascii_alphanumeric()).unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or_else(plain);
        let (name, default) = name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
        match variables.get(name).map(String::as_str).or(default) {
            Some(value) => text.extend([value, rest]),
            None => text.extend(["$", piece]),
        }
    }
    text
}

fn without_braces(word: String) -> Vec<String> {
    let (mut done, mut pending) = (Vec::new(), vec![word]);
    while let Some(word) = pending.pop() {
        let list = word.split_once('}').and_then(|(head, tail)| Some((head.rsplit_once('{')?, tail)));
        let is_list = |choices: &str| choices.contains(',') && !word.contains(char::is_whitespace);
        match list.filter(|((_, choices), _)| is_list(choices) && done.len() + pending.len() < MOST_EXPANSIONS) {
            Some(((head, choices), tail)) => pending.extend(choices.rsplit(',').map(|it| [head, it, tail].concat())),
            None => done.push(word),
        }
    }
    done
}

/// The name and value of `NAME=value`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_variable_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(text: &str) -> String {
        let variables = [("HOME", "/h"), ("F", "f")].map(|(name, value)| (name.into(), value.into())).into();
        let each = commands(text).into_iter().map(|command| words(command, &variables).join("|"));
        each.filter(|words| !words.is_empty()).collect::<Vec<_>>().join(" / ")
    }

    #[test]
    fn operators_count_only_outside_quotes_and_comments() {
        assert_eq!(all("awk 'a;b' \"c (1)\" | wc # it's; x\nls a\\;b"), "awk|a;b|c (1) / wc / ls|a;b");
        assert_eq!(all("cat <<E\nit's\nE\ncat a; cat b"), "cat|<<E / it's / E / cat|a / cat|b");
        assert_eq!(all("a \\"), "a|\\");
    }

    #[test]
    fn expands_what_it_knows() {
        assert_eq!(all("cat ~/a $F.x ${F}y ${G:-g} $G {a,b}{1,2}"), "cat|/h/a|f.x|fy|g|$G|a1|a2|b1|b2");
    }
}
