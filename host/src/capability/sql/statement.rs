//! What a statement does to its connection, judged by its first words.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It leaves the connection as it was.
    Plain,
    /// It may leave a setting, a lock or a transaction behind, so no other job gets the connection.
    Unknown,
    /// It starts or ends a transaction.
    Control,
    Savepoint,
    RollbackTo,
}

/// Elsewhere than in PostgreSQL, SET LOCAL outlasts a transaction, and a procedure can leave one open.
pub fn kind(statement: &str, is_postgres: bool) -> Kind {
    let mut rest = statement;
    let words = [(); 3].map(|()| next_word(&mut rest).unwrap_or_default().to_ascii_uppercase());
    match words.each_ref().map(String::as_str) {
        ["SELECT" | "INSERT" | "UPDATE" | "DELETE" | "WITH" | "VALUES" | "MERGE" | "REPLACE" | "SHOW", ..] => {
            Kind::Plain
        }
        ["CALL" | "NOTIFY", ..] | ["SET", "LOCAL" | "TRANSACTION" | "CONSTRAINTS", _] if is_postgres => Kind::Plain,
        ["ROLLBACK", "TO", _] | ["ROLLBACK", _, "TO"] => Kind::RollbackTo,
        ["SAVEPOINT" | "RELEASE", ..] => Kind::Savepoint,
        ["BEGIN" | "COMMIT" | "ROLLBACK" | "END" | "ABORT" | "XA", ..] => Kind::Control,
        ["START" | "PREPARE", "TRANSACTION", _] => Kind::Control,
        _ => Kind::Unknown,
    }
}

/// Gives up at a comment that databases read differently: a nested one, or one that MySQL runs.
fn next_word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    loop {
        *rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "(;\u{feff}".contains(c));
        if rest.starts_with("--") || rest.starts_with('#') {
            *rest = rest.split_once(['\n', '\r'])?.1;
        } else if let Some(inside) = rest.strip_prefix("/*") {
            let is_plain =
                |comment: &str| !(comment.contains("/*") || comment.trim_start_matches('M').starts_with('!'));
            *rest = inside.split_once("*/").filter(|(comment, _)| is_plain(comment))?.1;
        } else {
            let word;
            (word, *rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
            return Some(word);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_letter_case_hide_nothing() {
        for (statement, expected) in [
            ("-- begin\r\n (select 1)", Kind::Plain),
            ("/* select */ ; Begin", Kind::Control),
            ("# x\nstart/**/transaction", Kind::Control),
            ("rollback work", Kind::Control),
            ("rollback work to savepoint a", Kind::RollbackTo),
            ("/* /* */ SELECT */ BEGIN", Kind::Unknown),
            ("/*!SET autocommit = */ (SELECT 0)", Kind::Unknown),
            ("SET LOCAL autocommit = 0", Kind::Unknown),
            ("-- nothing", Kind::Unknown),
        ] {
            assert_eq!(kind(statement, false), expected, "{statement}");
        }
    }
}
