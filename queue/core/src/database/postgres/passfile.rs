//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The password in the file `named`, or else in `~/.pgpass`. Any of `hosts` may match. It reads files.
pub fn find(named: Option<&str>, hosts: &[&str], port: u16, database: &str, user: &str) -> Option<String> {
    let default = std::env::home_dir().map(|home| home.join(".pgpass"));
    let mut texts = named.map(PathBuf::from).into_iter().chain(default).filter_map(|path| read(&path));
    texts.find_map(|text| search(&text, hosts, [&port.to_string(), database, user]))
}

fn read(path: &Path) -> Option<String> {
    if std::fs::metadata(path).ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{} is ignored, since other users can open it; give it mode 0600", path.display());
        return None;
    }
    let bytes = std::fs::read(path).inspect_err(|error| tracing::warn!("cannot read {}: {error}", path.display()));
    Some(String::from_utf8_lossy(&bytes.ok()?).into())
}

fn search(text: &str, hosts: &[&str], others: [&str; 3]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).map(fields).find_map(|fields| {
        let [host, port, database, user, password] = <[String; 5]>::try_from(fields).ok()?;
        let fits = |field: &str, wanted: &str| field == "*" || field == wanted;
        let others_fit = [port, database, user].iter().zip(others).all(|(field, wanted)| fits(field, wanted));
        (others_fit && hosts.iter().any(|wanted| fits(&host, wanted))).then_some(password)
    })
}

/// Splits a line at its colons. A backslash escapes the character after it, and the fifth field takes the rest of the
/// line.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.push(characters.next().unwrap_or('\\')),
            ':' if fields.len() < 4 => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let text = "#*:*:*:*:comment\nshort:line\nh:1:other:u:no\r\n\\:\\:1:*:d:u:a\\:b\\\\\n*:*:*:*:any";
        assert_eq!(search(text, &["::1"], ["1", "d", "u"]).unwrap(), r"a:b\");
        assert_eq!(search(text, &["h"], ["1", "other", "u"]).unwrap(), "no");
        assert_eq!(search(text, &["h"], ["1", "d", "u"]).unwrap(), "any");
    }
}
