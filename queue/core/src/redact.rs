//! Shows a URL of any kind without its secrets, and finds those secrets.
//!
//! A URL is cut by position and never parsed, because the URLs that end up in errors are those that do not parse.
//! People leave `@`, `?`, `/` and `#` unescaped in passwords, and `@` in parameters such as `user=app@shop`.
//! What cannot be told from a secret is not shown.

use percent_encoding::percent_decode_str;

/// Stands in the place of a secret.
pub const MASK: &str = "***";

/// The parameters that are shown. They say which database is meant, or how its file is opened.
const SHOWN_PARAMETERS: [&str; 7] = ["db", "dbname", "host", "mode", "port", "socket", "sync"];
/// A parameter whose name holds one of these is a secret.
const SECRET_WORDS: [&str; 4] = ["pass", "pwd", "secret", "token"];
/// Further parameters by which a query is told from a password that holds a `?`.
const COMMON_PARAMETERS: [&str; 6] = ["application_name", "options", "ssl-mode", "sslmode", "user", "username"];
/// The other parameters that change how PostgreSQL is reached, but for those that start with `ssl` or `keepalives`.
const LIBPQ_PARAMETERS: [&str; 9] = [
    "channel_binding",
    "connect_timeout",
    "fallback_application_name",
    "hostaddr",
    "load_balance_hosts",
    "passfile",
    "requiressl",
    "target_session_attrs",
    "tcp_user_timeout",
];
/// What may stand before a parameter: in a URL, in a JDBC URL, or in libpq's `host=h password=p`.
const SEPARATORS: [char; 5] = ['?', '&', ';', ' ', '#'];

/// The URL's scheme, hosts and path, and the parameters that name a database. It takes any text.
pub fn url(url: &str) -> String {
    let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "/._-,%".contains(c));
    rebuild(url, |name, value| SHOWN_PARAMETERS.contains(&name) && is_plain(value))
}

/// The URL without its credentials and its secret parameters. Unlike [`url`], it keeps the rest of what it takes to
/// connect, such as `sslmode`. An unknown parameter is left out, since it may be a piece of a password.
pub fn without_secrets(url: &str) -> String {
    let is_known = |name: &str| {
        let has_known_start = ["ssl", "keepalives"].iter().any(|start| name.starts_with(start));
        has_known_start || [&SHOWN_PARAMETERS[..], &COMMON_PARAMETERS, &LIBPQ_PARAMETERS].concat().contains(&name)
    };
    rebuild(url, |name, _| is_known(name) && (!is_secret(name) || name == "passfile"))
}

fn rebuild(url: &str, keeps_parameter: impl Fn(&str, &str) -> bool) -> String {
    let Parts { scheme, address, parameters, .. } = Parts::of(url);
    let Some(address) = address else { return format!("{scheme}{MASK}") };
    let kept = pairs(parameters).filter(|(name, value)| keeps_parameter(name, value));
    let query: Vec<_> = kept.map(|(name, value)| format!("{name}={value}")).collect();
    format!("{scheme}{address}{}{}", if query.is_empty() { "" } else { "?" }, query.join("&"))
}

/// The passwords in the URL, each as it is written and as it is decoded.
pub fn passwords(url: &str) -> Vec<String> {
    let Parts { credentials, parameters, .. } = Parts::of(url);
    let in_parameters = pairs(parameters).filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
    let written = credentials.split_once(':').map(|(_, password)| password).into_iter().chain(in_parameters);
    let both = |password: &str| [password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()];
    let mut passwords: Vec<_> = written.filter(|password| !password.is_empty()).flat_map(both).collect();
    passwords.dedup();
    passwords
}

struct Parts<'a> {
    /// The scheme with its `://`. Empty if there is none.
    scheme: &'a str,
    credentials: &'a str,
    /// The hosts and the path. None if what stands there may be part of a secret.
    address: Option<&'a str>,
    parameters: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Self {
        if url.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("sqlite:")) {
            let (path, parameters) = url[7..].split_once('?').unwrap_or((&url[7..], ""));
            return Self { scheme: &url[..7], credentials: "", address: Some(path), parameters };
        }
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let (scheme, rest) = url.split_at(url.find("://").filter(|at| is_scheme(&url[..*at])).map_or(0, |at| at + 3));
        // An `@` after a known parameter is part of a value, and does not end the credentials.
        let known = first_known_parameter(rest).unwrap_or(rest.len());
        let start = rest[..known].rfind('@').map_or(0, |at| at + 1);
        let end = rest[start..known].find(['?', '#']).map_or(known, |length| start + length);
        let (credentials, address) = (&rest[..start.saturating_sub(1)], &rest[start..end]);
        let is_certain =
            !(scheme.is_empty() && address.is_empty()) && is_address(address) && !may_hold_a_query(credentials);
        Self { scheme, credentials, address: is_certain.then_some(address), parameters: &rest[end..] }
    }
}

/// Finds the first parameter with a known name. Gives the position of the separator before it, or 0 if the text starts
/// with it.
fn first_known_parameter(text: &str) -> Option<usize> {
    let separators = text.match_indices(SEPARATORS).map(|(at, _)| (at, &text[at + 1..]));
    let is_known = |rest: &str| {
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).unwrap_or(rest.len());
        let (name, after) = rest.split_at(length);
        after.trim_start().starts_with('=')
            && (SHOWN_PARAMETERS.contains(&name) || COMMON_PARAMETERS.contains(&name) || is_secret(name))
    };
    std::iter::once((0, text)).chain(separators).find(|(_, rest)| is_known(rest)).map(|(at, _)| at)
}

/// Whether the text before an `@` could also be read as `HOST?name=value`. If so, what follows the `@` may be the rest
/// of a secret value.
fn may_hold_a_query(credentials: &str) -> bool {
    credentials.match_indices('?').any(|(at, _)| {
        let (before, after) = credentials.split_at(at);
        after.contains('=') && is_address(before.rsplit('@').next().unwrap_or(before))
    })
}

/// Whether it is `HOST[:PORT],...[/PATH]`. The hosts may be missing, as before a socket's path.
fn is_address(text: &str) -> bool {
    let (hosts, path) = text.split_once('/').unwrap_or((text, ""));
    let is_host = |host: &str| {
        let after_brackets = host.strip_prefix('[').and_then(|host| host.split_once(']'));
        let (name, port) = match after_brackets {
            Some((address, port)) if address.parse::<std::net::Ipv6Addr>().is_ok() => ("ip", port),
            _ => host.split_at(host.find(':').unwrap_or(host.len())),
        };
        let is_port = |port: &str| !name.is_empty() && port.parse::<u16>().is_ok();
        name.chars().all(|c| c.is_alphanumeric() || "._-%".contains(c))
            && (port.is_empty() || port.strip_prefix(':').is_some_and(is_port))
    };
    hosts.split(',').all(is_host) && !path.contains(['=', ':'])
}

fn pairs(parameters: &str) -> impl Iterator<Item = (&str, &str)> {
    parameters.trim_start_matches(SEPARATORS).split('&').filter_map(|pair| pair.split_once('='))
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Cuts the arguments off a Redis error. The error for an unknown command quotes them, and for `AUTH` they are the
/// password.
pub fn redis_error(text: &str) -> &str {
    text.split_once(", with args beginning").map_or(text, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_shows_where_it_leads_and_nothing_else() {
        for (written, shown) in [
            ("postgres://h/db?user=app@shop&password=X", "postgres://h/db"),
            ("postgres://h:5432/db?password=a@b&sslmode=require", "postgres://h:5432/db"),
            ("postgres://app@shop:p?w@h/db?password=a@b", "postgres://h/db"),
            ("postgres:///db?host=/run/postgresql&password=X", "postgres:///db?host=/run/postgresql"),
            ("postgres://h/db&password=a@b", "postgres://h/db"),
            ("postgres://h/db?pw=a@b", "postgres://***"),
            ("rediss+cluster://app:p%40ss@a:7000,[::1]:7001,c", "rediss+cluster://a:7000,[::1]:7001,c"),
            ("redis://:a?b=c#/@h/0", "redis://h/0"),
            ("redis+unix://:X@/run/redis.sock?db=2", "redis+unix:///run/redis.sock?db=2"),
            ("redis://:forgot-the-host", "redis://***"),
            ("amqp://app:X@h/%2f?heartbeat=5", "amqp://h/%2f"),
            ("sqlite:data/a@b.db?sync=full", "sqlite:data/a@b.db?sync=full"),
            ("sqlite:app.db?key=X", "sqlite:app.db"),
            ("host=h user=app password=a@b", "***"),
            ("jdbc:sqlserver://h;user=app;password=X", "***"),
            ("app:pass://word@h", "h"),
        ] {
            assert_eq!(url(written), shown, "{written}");
        }
    }

    #[test]
    fn passwords_are_found_as_written_and_as_decoded() {
        assert_eq!(passwords("mysql://app:p%40ss@h/db"), ["p%40ss", "p@ss"]);
        assert_eq!(passwords("postgres://h/db?user=app@shop&password=a@b&sslpassword=c"), ["a@b", "c"]);
        assert_eq!(passwords("redis://app@h"), [""; 0]);
    }

    /// Only passwords hold the letters Q and Z, so neither may be shown.
    #[test]
    fn no_part_of_a_password_is_shown_wherever_it_stands_and_whatever_it_holds() {
        for seed in 0..200_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut pick = |choices: &'static str| random.choice(choices.split('|').collect::<Vec<_>>()).unwrap();
            let mut password = || {
                let pieces = (0..6).map(|_| pick("Q|Z|QZ|Q1|@|@|:|/|?|#|&|=|;|,| |%|%40|[|]|://|é|"));
                pieces.collect::<String>()
            };
            let (first, second) = (password(), password());
            let credentials = pick("|app@|app:P@|:P@|app@shop:P@").replace('P', &first);
            let query =
                pick("|?password=P|?user=app@shop&password=P|?x=a@b&PWD=P&db=1|?sslpassword=P&user=a@b|;pass=P");
            let written = [
                pick("postgres://|mysql://|redis://|rediss+sentinel://|amqps://|rdis://|https://|amqp:|"),
                &credentials,
                pick("h|h:5432|a:1,b:2|[::1]:6379|bad host|"),
                pick("|/|/db|/run/redis.sock"),
                &query.replace("=P", &format!("={second}")),
            ]
            .concat();
            let shown = url(&written);
            assert!(!shown.contains(['Q', 'Z']), "seed {seed}: {written} is shown as {shown}");
        }
    }
}
