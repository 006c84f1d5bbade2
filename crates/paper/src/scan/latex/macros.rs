//! The author's own macros, as far as they can be expanded without running TeX.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cursor::Cursor;

/// The most steps that spelling out one key or file name may take, and its greatest length.
const LONGEST_NAME: usize = 1024;

#[derive(Default)]
pub struct Macro {
    /// For each parameter, its default if it is optional.
    pub parameters: Vec<Option<String>>,
    pub body: String,
    /// Whether using it cites or includes anything.
    pub matters: bool,
    pub from_package: bool,
}

#[derive(Default)]
pub struct Macros(FxHashMap<String, Rc<Macro>>);

impl Macro {
    pub fn plain(body: &str) -> Self {
        Self { body: body.to_owned(), ..Self::default() }
    }

    /// Reads what follows `\newcommand` or a command like it: the new name and its meaning.
    pub fn read<'t>(definer: &str, cursor: &mut Cursor<'t>) -> Option<(&'t str, Self)> {
        cursor.eat('*');
        let name = Cursor::new(cursor.argument()?).command()?;
        let parameters = if definer.ends_with("def") {
            let pattern = cursor.take_while(|c| c == '#' || c == ' ' || c.is_ascii_digit());
            vec![None; pattern.matches('#').count()]
        } else if definer.ends_with("DocumentCommand") {
            document_parameters(cursor.group()?)?
        } else {
            let count = cursor.option().map_or(Ok(0), |count| count.trim().parse::<u8>()).ok()?;
            let default = cursor.option().map(str::to_owned);
            [default].into_iter().chain(std::iter::repeat(None)).take(count.into()).collect()
        };
        Some((name, Self { parameters, ..Self::plain(cursor.group()?) }))
    }

    /// Takes the arguments of one use.
    pub fn arguments<'a, 't: 'a>(&'a self, cursor: &mut Cursor<'t>) -> Option<Vec<&'a str>> {
        let take = |default: &'a Option<String>| match default {
            Some(default) => Some(cursor.option().unwrap_or(default)),
            None => cursor.argument(),
        };
        self.parameters.iter().map(take).collect()
    }

    /// The body with the arguments put in, in parts, so that it can be measured before it is made.
    pub fn filled<'a>(&'a self, arguments: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.body.split('#').enumerate().flat_map(|(at, part)| {
            let number = part.bytes().next().and_then(|digit| digit.checked_sub(b'1')).map(usize::from);
            match number.and_then(|number| arguments.get(number)) {
                _ if at == 0 => ["", part],
                Some(argument) if part.is_char_boundary(1) => [argument, &part[1..]],
                _ => ["#", part],
            }
        })
    }
}

/// The `m` and `O{default}` of `\NewDocumentCommand`. Other kinds need TeX.
fn document_parameters(spec: &str) -> Option<Vec<Option<String>>> {
    let (mut cursor, mut parameters) = (Cursor::new(spec), Vec::new());
    while let Some(kind) = cursor.argument() {
        match kind {
            "+" => {}
            "m" => parameters.push(None),
            "O" => parameters.push(Some(cursor.group()?.to_owned())),
            _ => return None,
        }
    }
    Some(parameters)
}

impl Macros {
    pub fn get(&self, name: &str) -> Option<Rc<Macro>> {
        self.0.get(name).cloned()
    }

    pub fn set(&mut self, name: &str, meaning: Rc<Macro>) {
        self.0.insert(name.to_owned(), meaning);
    }

    /// A key or a file name as TeX will see it, or `None` if that takes more than plain macros.
    pub fn spell(&self, text: &str) -> Option<String> {
        let (mut spelt, mut steps) = (String::new(), 0);
        self.spell_into(text, &mut spelt, &mut steps)?;
        (!spelt.contains('#')).then_some(spelt)
    }

    fn spell_into(&self, text: &str, spelt: &mut String, steps: &mut usize) -> Option<()> {
        *steps += 16;
        let mut cursor = Cursor::new(text);
        while *steps <= LONGEST_NAME && spelt.len() + text.len() <= LONGEST_NAME {
            let mut after_space = false;
            for c in cursor.plain().chars() {
                let is_space = c.is_ascii_whitespace();
                if !(is_space && after_space) {
                    spelt.push(if is_space { ' ' } else { c });
                }
                after_space = is_space;
            }
            if cursor.comment() {
                continue;
            }
            match cursor.command() {
                None => return Some(()),
                Some(symbol @ ("_" | "%" | "&")) => spelt.extend(["\\", symbol]),
                Some(name) => {
                    cursor.blanks();
                    let meaning = self.0.get(name).filter(|meaning| meaning.body.len() <= LONGEST_NAME)?;
                    let body: String = meaning.filled(&meaning.arguments(&mut cursor)?).collect();
                    self.spell_into(&body, spelt, steps)?;
                }
            }
        }
        None
    }
}
