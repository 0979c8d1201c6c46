//! Splits SQL into words, strings and symbols, and leaves out comments, as each database does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, a number, or a name without its quotes.
    Word(&'a str),
    /// What is between a string's quotes.
    Text(&'a str),
    /// The name of one of MySQL's user variables.
    Variable(&'a str),
    Symbol(char),
    /// The start of a comment whose text some versions of MySQL run. That text follows as tokens.
    VersionComment,
}

/// Stands in where there is no token: before the start of a text, or past its end.
pub const NO_TOKEN: Token<'static> = Token::Symbol(';');

impl Token<'_> {
    /// Whether the token is one of `words`, which have spaces between them, in any letter case.
    pub fn is(self, words: &str) -> bool {
        matches!(self, Self::Word(word) if words.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
    }
}

#[derive(Clone)]
pub struct Tokens<'a> {
    pub rest: &'a str,
    dialect: Dialect,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        Self { rest: text.trim_start_matches('\u{feff}'), dialect }
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    fn take_bytes(&mut self, count: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        taken
    }

    fn take_word(&mut self) -> &'a str {
        self.take_bytes(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()))
    }

    /// Gives what comes before `end`, and goes on after it.
    fn take_until(&mut self, end: &str) -> &'a str {
        let before;
        (before, self.rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        before
    }

    /// Takes a quoted text, and gives what is between its quotes. The next byte must be the opening quote.
    fn take_quoted(&mut self, quote: u8, backslash_escapes: bool) -> &'a str {
        let (text, mut at) = (&self.rest[1..], 0);
        while let Some(&byte) = text.as_bytes().get(at) {
            let is_doubled = byte == quote && text.as_bytes().get(at + 1) == Some(&quote);
            if byte == quote && !is_doubled {
                self.rest = &text[at + 1..];
                return &text[..at];
            }
            at += if is_doubled || (backslash_escapes && byte == b'\\') { 2 } else { 1 };
        }
        self.rest = "";
        text
    }

    fn skip_block_comment(&mut self) {
        let mut depth = 1;
        self.take_bytes(2);
        while depth > 0 && !self.rest.is_empty() {
            let inside = self.take_until("*/");
            depth += if self.dialect == Dialect::Postgres { inside.matches("/*").count() } else { 0 };
            depth -= 1;
        }
    }

    /// PostgreSQL's `$$` or `$tag$`, if that is next.
    fn dollar_quote(&self) -> Option<&'a str> {
        let tag = self.rest[1..].find(|c| c == '$' || !is_in_word(c))?;
        let is_quote =
            self.rest[1 + tag..].starts_with('$') && !self.rest[1..].starts_with(|c: char| c.is_ascii_digit());
        is_quote.then(|| &self.rest[..tag + 2])
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        use Dialect::{MySql, Postgres, Sqlite};
        loop {
            self.rest = self.rest.trim_ascii_start();
            return Some(match (self.dialect, self.rest.as_bytes()) {
                (_, []) => return None,
                (Postgres, [b'-', b'-', ..]) => {
                    self.take_bytes(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
                    continue;
                }
                (Sqlite, [b'-', b'-', ..]) | (MySql, [b'#', ..] | [b'-', b'-', 0..=b' ', ..]) => {
                    self.take_until("\n");
                    continue;
                }
                (MySql, [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..]) => {
                    self.take_until("!");
                    self.rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
                    Token::VersionComment
                }
                (_, [b'/', b'*', ..]) => {
                    self.skip_block_comment();
                    continue;
                }
                (MySql, [quote @ (b'\'' | b'"'), ..]) => Token::Text(self.take_quoted(*quote, true)),
                (_, [b'\'', ..]) => Token::Text(self.take_quoted(b'\'', false)),
                (_, [quote @ (b'"' | b'`'), ..]) => Token::Word(self.take_quoted(*quote, false)),
                (Sqlite, [b'[', ..]) => Token::Word(self.take_quoted(b']', false)),
                (Postgres, [b'E' | b'e', b'\'', ..]) => {
                    self.take_bytes(1);
                    Token::Text(self.take_quoted(b'\'', true))
                }
                (Postgres, [b'$', ..]) if let Some(quote) = self.dollar_quote() => {
                    self.take_bytes(quote.len());
                    Token::Text(self.take_until(quote))
                }
                // A system variable reads as its name alone.
                (MySql, [b'@', b'@', ..]) => {
                    self.take_bytes(2);
                    continue;
                }
                (MySql, [b'@', ..]) => {
                    self.take_bytes(1);
                    Token::Variable(match self.rest.as_bytes() {
                        [quote @ (b'\'' | b'"' | b'`'), ..] => self.take_quoted(*quote, false),
                        _ => self.take_word(),
                    })
                }
                (_, [byte, ..]) if is_in_word(char::from(*byte)) => Token::Word(self.take_word()),
                (_, [byte, ..]) => {
                    self.take_bytes(1);
                    Token::Symbol(char::from(*byte))
                }
            });
        }
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$') || !character.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::Token::{Symbol, Text, Variable, Word};
    use super::*;

    #[test]
    fn each_database_has_its_own_quotes_and_comments() {
        let read = |text, dialect| Tokens::new(text, dialect).collect::<Vec<_>>();
        let postgres = read(r#"/* /* a */ b */ '\' E'\'' $x$ $$ $x$ $1 "é" -- c"#, Dialect::Postgres);
        assert_eq!(postgres, [Text(r"\"), Text(r"\'"), Text(" $$ "), Word("$1"), Word("é")]);
        let mysql = read("/* /* */ '\\'' # a\n --1 @`v` @@s 'it''s", Dialect::MySql);
        assert_eq!(mysql, [Text(r"\'"), Symbol('-'), Symbol('-'), Word("1"), Variable("v"), Word("s"), Text("it''s")]);
        assert_eq!(read("[a b] --c\n'\\'", Dialect::Sqlite), [Word("a b"), Text(r"\")]);
    }
}
