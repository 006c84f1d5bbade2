//! Keeps tokens and passwords out of the committed store.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ops::Range;

use unstale_store::Value;
use unstale_store::record::Command;
use unstale_syntax::among;

use crate::command::{HOME, ROOT, escaped};
use crate::paths::Paths;

const HIDDEN: &str = "***";

/// First words of a name that holds a switch or a count.
const SWITCHES: &str = "use no with without has is skip enable disable ask prompt show hide n num max min";
/// Words before `token` in the vocabulary of a language model.
const TEXT_TOKENS: &str = "eos bos pad padding unk sep cls mask start end stop special per first last next eot sos eod \
    image target input output word blank by split prefix suffix new decoder";
/// Words that make a `key` a credential.
const SECRET_KEYS: &str = "api access secret private auth license licence encryption signing client app master \
    subscription account service admin openai anthropic wandb aws hf deploy consumer";
/// Words that keep an upper-case `KEY` from being one.
const PLAIN_KEYS: &str = "sort cache primary foreign partition group join label target index public metric data \
    config column id text input output row hash lookup object s3 rng prng";
const TOKEN_PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ hf_ ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- xoxb- \
    xoxp- xoxa- xapp- AKIA ASIA AIza ya29. pypi- npm_ gsk_ xai- r8_ dapi wandb_v1_ eyJ";

/// In lower case, split at punctuation and at humps, without trailing digits.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut last = ' ';
    for c in name.chars() {
        if c.is_uppercase() && last.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        last = c;
    }
    spaced.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ').split_whitespace().map(str::to_owned).collect()
}

/// Whether a variable, option or parameter of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    let mut words = words(name);
    while words.last().is_some_and(|last| among("value string str b base prod dev test", last)) {
        words.pop();
    }
    let [.., last] = words.as_slice() else { return false };
    let before = words.len().checked_sub(2).map(|at| words[at].as_str());
    if words.len() > 1 && among(SWITCHES, &words[0]) {
        return false;
    }
    match last.as_str() {
        "token" => !before.is_some_and(|word| among(TEXT_TOKENS, word)),
        "key" | "keys" => before.is_some_and(|word| {
            among(SECRET_KEYS, word) || !name.contains(char::is_lowercase) && !among(PLAIN_KEYS, word)
        }),
        "pwd" => name != "PWD",
        "pass" | "pw" | "pat" => before.is_some_and(|word| {
            among("db database user admin smtp mail proxy pg mysql redis mongo ftp ssh github gitlab", word)
        }),
        "auth" | "authorization" | "cookie" | "credential" | "credentials" | "secrets" | "bearer" => true,
        glued => "password passwd passphrase secret apikey accesskey secretkey privatekey accountkey authtoken \
            accesstoken apitoken"
            .split(' ')
            .any(|end| glued.ends_with(end)),
    }
}

/// A secret's place in a text, and what to call it.
type Found<'a> = (Range<usize>, &'a str);

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

fn is_setting(value: &str) -> bool {
    value.is_empty() || among("true false none null yes no 0 1 ***", &value.to_ascii_lowercase())
}

fn length_until(text: &str, ends: impl Fn(char) -> bool) -> usize {
    text.find(ends).unwrap_or(text.len())
}

/// The password of the URL whose authority starts `rest`, or a token in the place of its user.
fn url_credential(rest: &str) -> Option<Range<usize>> {
    let url = &rest[..length_until(rest, |c| c.is_whitespace() || c == '"')];
    let authority = &url[..length_until(url, |c| matches!(c, '/' | '?' | '#'))];
    let at = authority.rfind('@').or_else(|| {
        // People leave a `/` or `#` in a password unescaped; what follows the colon is then no port.
        let (_, port) = authority.rsplit_once(':').filter(|_| !authority.ends_with(']'))?;
        url.find('@').filter(|_| !port.bytes().all(|byte| byte.is_ascii_digit()))
    })?;
    match url[..at].find(':') {
        Some(colon) if colon + 1 < at => Some(colon + 1..at),
        _ => (at >= 20).then_some(0..at),
    }
}

/// The value that the text after `name` gives it: `=x`, `: x`, `": "x"`, or ` x` after an option.
fn assigned(name: &str, rest: &str) -> Option<Range<usize>> {
    let unquoted = rest.trim_start_matches(['"', '\'']);
    let sign = unquoted.trim_start_matches(' ');
    let value = match sign.strip_prefix(['=', ':']) {
        Some(value) if value.starts_with(['=', ':', '/']) && sign.starts_with(':') || value.starts_with('=') => None,
        Some(value) => Some(value.trim_start_matches(' ')),
        None => (name.starts_with("--") && rest.starts_with(' ') && !sign.starts_with('-')).then_some(sign),
    }?;
    let (value, quote) = match value.chars().next()? {
        quote @ ('"' | '\'') => (&value[1..], Some(quote)),
        '{' if sign.starts_with('=') => (&value[1..], Some('}')),
        _ => (value, None),
    };
    let schemes = ["Bearer ", "bearer ", "Basic ", "Token ", "token "];
    let value = schemes.iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value);
    let length = length_until(value, |c| quote.map_or(c.is_whitespace() || "&;\"'".contains(c), |quote| c == quote));
    let prose = rest.starts_with(": ") && quote.is_none() && length < 8 && !name.to_lowercase().contains("pass");
    let start = rest.len() - value.len();
    (!prose && !is_setting(&value[..length])).then_some(start..start + length)
}

fn has_token_shape(word: &str) -> bool {
    let random = |run: &str| run.len() >= 16 && run.contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit());
    word.len() >= 20
        && TOKEN_PREFIXES
            .split(' ')
            .filter_map(|prefix| word.strip_prefix(prefix))
            .any(|tail| tail.split(['-', '_', '.']).any(random) || tail.len() >= 20 && is_mixed(tail))
}

fn is_mixed(text: &str) -> bool {
    let count = |kind: fn(&u8) -> bool| text.bytes().filter(kind).count();
    count(u8::is_ascii_uppercase) >= 5 && count(u8::is_ascii_lowercase) >= 5 && count(u8::is_ascii_digit) >= 1
}

/// The secret that the word at `word` is, or introduces.
fn secret_at(text: &str, word: Range<usize>) -> Option<Found<'_>> {
    let (name, rest) = (&text[word.clone()], &text[word.end..]);
    let after = |range: Range<usize>| word.end + range.start..word.end + range.end;
    if has_token_shape(name) {
        return Some((word, "TOKEN"));
    }
    if let Some(url) = rest.strip_prefix("://") {
        return url_credential(url).map(|range| (after(range.start + 3..range.end + 3), "URL_PASSWORD"));
    }
    let token = || 1..1 + length_until(&rest[1..], |c| !is_name_char(c) && !"+/=~".contains(c));
    if name.eq_ignore_ascii_case("bearer") && rest.starts_with(' ') && token().len() >= 12
        || name == "hooks.slack.com" && rest.starts_with('/')
    {
        return Some((after(token()), "TOKEN"));
    }
    if name == "-----BEGIN" && rest.lines().next()?.contains("PRIVATE KEY") {
        return Some((word.start..text.len(), "PRIVATE_KEY"));
    }
    if let Some(dsn) = rest.strip_prefix(':')
        && let Some(end) = dsn.as_bytes()[..dsn.len().min(128)].windows(5).position(|part| part == b"@tcp(")
        && !dsn[..end].contains(' ')
    {
        return Some((after(1..end + 1), "PASSWORD"));
    }
    if !rest.trim_start_matches(['"', '\'', ' ']).starts_with(['=', ':']) && !name.starts_with("--") {
        return None;
    }
    let in_query = text[..word.start].ends_with(['?', '&', ';']) && {
        let name = name.to_ascii_lowercase();
        among("key sig pass", &name) || name.ends_with("signature")
    };
    (in_query || is_secret_name(name)).then(|| assigned(name, rest))?.map(|range| (after(range), name))
}

/// In order, and never overlapping.
fn find(text: &str) -> Vec<Found<'_>> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) = text[at..].find(is_name_char).map(|skipped| at + skipped) {
        at = start + length_until(&text[start..], |c| !is_name_char(c));
        if let Some(secret) = secret_at(text, start..at) {
            at = secret.0.end;
            found.push(secret);
        }
    }
    found
}

/// Hides credentials in URLs, connection strings, headers and assignments, and tokens of well-known shapes.
pub fn scrub_text(text: &str) -> Cow<'_, str> {
    let found = find(text);
    if found.is_empty() {
        return text.into();
    }
    let (mut clean, mut at) = (String::new(), 0);
    for (range, _) in found {
        clean.extend([&text[at..range.start], HIDDEN]);
        at = range.end;
    }
    (clean + &text[at..]).into()
}

/// Hides every text under a secret name, at any depth, and scrubs the others. Numbers and booleans stay.
pub fn scrub_value(key: &str, value: &Value) -> Value {
    scrub_under(is_secret_name(key), value)
}

fn scrub_under(secret: bool, value: &Value) -> Value {
    let all = |items: &[Value]| items.iter().map(|item| scrub_under(secret, item)).collect();
    let pair = |(key, value): &(Value, Value)| {
        let secret = secret || matches!(key, Value::Str(name) if is_secret_name(name));
        (scrub_under(false, key), scrub_under(secret, value))
    };
    match value {
        Value::Str(text) if secret && !is_setting(text) => Value::Str(HIDDEN.into()),
        Value::Str(text) => Value::Str(scrub_text(text).into_owned()),
        Value::List(items) => Value::List(all(items)),
        Value::Tuple(items) => Value::Tuple(all(items)),
        Value::Dict(pairs) => Value::Dict(pairs.iter().map(pair).collect()),
        Value::Typed(name, inner) => Value::Typed(name.clone(), Box::new(scrub_under(secret, inner))),
        Value::None | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Stat(_) => value.clone(),
    }
}

/// The command as a record may hold it: secrets, the project's root and the home folder stand as `${NAME}`.
pub fn command(argv: &[String], folder: String, env: &BTreeMap<String, Option<String>>, paths: &Paths) -> Command {
    let present =
        env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Masker::new(present, env, paths).command(argv, folder, env)
}

struct Masker {
    /// Secret variables with their values, and the names made up so far for secrets that no variable holds.
    known: BTreeMap<String, String>,
    /// Folders with their names, the longest first.
    folders: Vec<(String, &'static str)>,
    used: BTreeSet<String>,
}

impl Masker {
    fn new(
        present: impl Iterator<Item = (String, String)>,
        read: &BTreeMap<String, Option<String>>,
        paths: &Paths,
    ) -> Self {
        let read = read.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let known = present.chain(read).filter(|(name, value)| {
            let holds_url = value.contains("://") && !find(value).is_empty();
            is_variable_name(name) && !is_setting(value) && (holds_url || is_secret_name(name))
        });
        let mut folders: Vec<_> = [(Some(paths.root()), ROOT), (paths.home(), HOME)]
            .into_iter()
            .filter_map(|(folder, name)| Some((folder.filter(|at| at.parent().is_some())?.to_str()?.to_owned(), name)))
            .collect();
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        Self { known: known.collect(), folders, used: BTreeSet::new() }
    }

    fn command(mut self, argv: &[String], folder: String, read: &BTreeMap<String, Option<String>>) -> Command {
        let before = [""].into_iter().chain(argv.iter().map(String::as_str));
        let argv = argv.iter().zip(before).map(|(argument, before)| self.argument(argument, before)).collect();
        let mut env = BTreeMap::new();
        for (name, value) in read {
            match value {
                Some(value) if !is_setting(value) && (is_secret_name(name) || !find(value).is_empty()) => {
                    self.used.insert(name.clone());
                }
                // Whether a credential happens to be set is no part of a result.
                None if is_secret_name(name) => {}
                _ => drop(env.insert(name.clone(), value.as_ref().map(|value| self.mask(value, Vec::new())))),
            }
        }
        Command { argv, folder, env, secrets: self.used, ..Command::default() }
    }

    fn argument(&mut self, argument: &str, before: &str) -> String {
        let is_name = |name: &str| name.chars().all(|c| is_name_char(c) || c == '+') && is_secret_name(name);
        let whole = match argument.split_once('=') {
            _ if before.starts_with('-') && is_name(before) && !argument.starts_with("--") => Some((0, before)),
            Some((name, _)) if is_name(name) => Some((name.len() + 1, name)),
            _ if among("-u --user", before) && !argument.contains(['/', '\\']) => {
                argument.find(':').map(|colon| (colon + 1, "PASSWORD"))
            }
            _ => None,
        };
        let whole = whole.filter(|&(start, _)| !is_setting(&argument[start..]));
        self.mask(argument, whole.map_or_else(|| find(argument), |(start, name)| vec![(start..argument.len(), name)]))
    }

    fn mask(&mut self, text: &str, found: Vec<Found>) -> String {
        let mut spans: Vec<(Range<usize>, Option<&str>)> = Vec::new();
        for value in self.known.values() {
            // A short value may stand in an argument by chance.
            let likely = |range: &Range<usize>| value.len() >= 8 || value.len() >= 4 && range.len() == text.len();
            spans.extend(occurrences(text, value, char::is_alphanumeric).filter(likely).map(|range| (range, None)));
        }
        spans.extend(found.into_iter().map(|(range, name)| (range, Some(name))));
        spans.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let (mut masked, mut at) = (String::new(), 0);
        for (range, name) in spans {
            if range.end > at {
                let start = range.start.max(at);
                let name = self.name_for(&text[start..range.end], name.unwrap_or("SECRET"));
                masked += &format!("{}${{{name}}}", without_folders(&text[at..start], &self.folders));
                at = range.end;
            }
        }
        masked + &without_folders(&text[at..], &self.folders)
    }

    /// The variable that holds `secret`, or else a new name after `hint`.
    fn name_for(&mut self, secret: &str, hint: &str) -> String {
        let holder = self.known.iter().find(|(_, value)| *value == secret).map(|(name, _)| name.clone());
        let name = holder.unwrap_or_else(|| {
            let stem = Some(words(hint).join("_").to_uppercase()).filter(|stem| is_variable_name(stem));
            let stem = stem.map_or("SECRET".into(), |stem| if stem == "PWD" { "PASSWORD".into() } else { stem });
            let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}_{n}")));
            names.find(|name| !self.known.contains_key(name)).unwrap_or_default()
        });
        self.known.insert(name.clone(), secret.to_owned());
        self.used.insert(name.clone());
        name
    }
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Where `part` stands in `text` with no `joins` character on either side.
fn occurrences<'a>(text: &'a str, part: &'a str, joins: fn(char) -> bool) -> impl Iterator<Item = Range<usize>> + 'a {
    let ranges = text.match_indices(part).map(|(at, part)| at..at + part.len());
    ranges.filter(move |range| !text[..range.start].ends_with(joins) && !text[range.end..].starts_with(joins))
}

fn without_folders(text: &str, folders: &[(String, &str)]) -> String {
    let Some(((folder, name), others)) = folders.split_first() else { return escaped(text) };
    let (mut masked, mut at) = (String::new(), 0);
    for (start, _) in text.match_indices(folder.as_str()) {
        let (before, end) = (&text[..start], start + folder.len());
        let after_option = before.len() == 2 && before.starts_with('-');
        if (after_option || !before.ends_with(is_name_char)) && !text[end..].starts_with(is_name_char) {
            masked += &format!("{}${{{name}}}", without_folders(&text[at..start], others));
            at = end;
        }
    }
    masked + &without_folders(&text[at..], others)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_secret_names_from_look_alikes() {
        let secret = "api_key HF_TOKEN password --db-password db.password PGPASSWORD apiKey OPENAI_KEY token \
            AWS_SECRET_ACCESS_KEY client_secret X-Api-Key MYSQL_PWD password2 Authorization";
        let plain = "max_tokens tokenizer sort_key n_tokens key eos_token pad_token_id PWD OLDPWD password_file \
            use_auth_token SSH_AUTH_SOCK forward_pass author CACHE_KEY ms_per_token TOKENIZERS_PARALLELISM";
        secret.split(' ').for_each(|name| assert!(is_secret_name(name), "{name}"));
        plain.split(' ').for_each(|name| assert!(!is_secret_name(name), "{name}"));
    }

    #[test]
    fn hides_credentials_in_text_and_nothing_else() {
        for (text, clean) in [
            ("postgresql://ann:p@ss@db:5432/x", "postgresql://ann:***@db:5432/x"),
            ("mongodb://ann:a/b#c@db/x", "mongodb://ann:***@db/x"),
            ("https://h/x?a=1&sig=abc&api_key=k#", "https://h/x?a=1&sig=***&api_key=***"),
            ("host=db password='a b' user=ann", "host=db password='***' user=ann"),
            ("Server=db;Pwd={a;b};Uid=ann", "Server=db;Pwd={***};Uid=ann"),
            ("ann:hunter2@tcp(db)/x", "ann:***@tcp(db)/x"),
            ("Authorization: Bearer abc.def.ghi", "Authorization: Bearer ***"),
            (r#"{"api_key": "k", "lr": 1}"#, r#"{"api_key": "***", "lr": 1}"#),
            ("train --token abc --lr 1", "train --token *** --lr 1"),
            (&format!("é hf_{}", "aB".repeat(17)), "é ***"),
        ] {
            assert_eq!(scrub_text(text), clean);
        }
        for text in ["https://h:80/a@b", "ssh://git@h/x", "sk-learn-baseline-run-2024", "the token: a word", "a=é:é"]
        {
            assert_eq!(scrub_text(text), text);
        }
    }

    #[test]
    fn hides_nested_text_and_keeps_numbers() {
        let value = |json| Value::from_json(&json).unwrap();
        let found = value(serde_json::json!({"db": {"password": ["x", 3]}, "token": true, "name": "x"}));
        let clean = value(serde_json::json!({"db": {"password": ["***", 3]}, "token": true, "name": "x"}));
        assert_eq!(scrub_value("config", &found), clean);
    }

    #[test]
    fn a_command_names_its_secrets_and_folders() {
        let argv = "python /w/p/a.py --token t1 --token=t2 db.password=x&y --in=/w/p2 abcdefgh12 ${x} s3://a:b@c/d";
        let argv: Vec<String> = argv.split(' ').map(str::to_owned).collect();
        let read = [("DB_URL", "pg://a:zz@c"), ("SEED", "1")].map(|(name, value)| (name.into(), Some(value.into())));
        let (read, present) = (read.into(), [("HF_TOKEN".to_owned(), "abcdefgh12".to_owned())]);
        let masker = Masker::new(present.into_iter(), &read, &Paths::new("/w/p".into()));
        let command = masker.command(&argv, String::new(), &read);
        assert_eq!(
            command.argv.join(" "),
            "python ${UNSTALE_ROOT}/a.py --token ${TOKEN} --token=${TOKEN_2} db.password=${DB_PASSWORD} --in=/w/p2 \
             ${HF_TOKEN} ${$}{x} s3://a:${URL_PASSWORD}@c/d"
        );
        assert_eq!(command.env, [("SEED".into(), Some("1".into()))].into());
        assert_eq!(Vec::from_iter(command.secrets).join(" "), "DB_PASSWORD DB_URL HF_TOKEN TOKEN TOKEN_2 URL_PASSWORD");
    }
}
