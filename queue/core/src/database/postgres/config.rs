//! A URL and the `PG*` variables, read as libpq reads them.

use std::time::Duration;

use tokio_postgres::config::ChannelBinding;

use super::socket::{Host, TcpOptions};
use super::tls::{SslMode, TlsOptions};
use crate::database::url::{Settings, Url, invalid};
use crate::database::{CONNECT_TIMEOUT, KEEPALIVE_IDLE, Result};

/// libpq's environment variables, each with the parameter whose default it gives.
const VARIABLES: [(&str, &str); 17] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGAPPNAME", "application_name"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
];

/// Parameters that change nothing here. Text is always UTF-8, and GSSAPI is never tried.
const IGNORED: &str = "client_encoding gssdelegation gsslib krbsrvname max_protocol_version min_protocol_version \
    sslcompression sslkeylogfile";

/// Parameters that libpq has and that it would be wrong to ignore, each with what to do instead.
const UNSUPPORTED: [(&str, &str); 7] = [
    ("service", "write the service's parameters in the URL"),
    ("sslpassword", "give `sslkey` a key without a passphrase, which `openssl pkey` writes"),
    ("sslcrl", "remove it, or connect through a proxy that checks revocation"),
    ("sslcrldir", "remove it, or connect through a proxy that checks revocation"),
    ("require_auth", "use channel_binding=require, which insists on SCRAM"),
    ("requirepeer", "remove it, and keep the socket in a folder that only the server can write to"),
    ("replication", "remove it"),
];

/// A parsed `postgres://` URL.
#[derive(Clone)]
pub struct Config {
    pub(super) hosts: Vec<Host>,
    pub(super) shuffle_hosts: bool,
    pub(super) target: Target,
    pub(super) connect_timeout: Duration,
    pub(super) tcp: TcpOptions,
    pub(super) tls: TlsOptions,
    pub(super) login: tokio_postgres::Config,
    pub(super) passfile: Option<String>,
    /// Whether the `password` parameter has a space. The user may have written a `+`, which decodes to a space.
    pub(super) password_has_space: bool,
}

/// The kind of server that `target_session_attrs` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

const TARGETS: [(&str, Target); 6] = [
    ("any", Target::Any),
    ("read-write", Target::ReadWrite),
    ("read-only", Target::ReadOnly),
    ("primary", Target::Primary),
    ("standby", Target::Standby),
    ("prefer-standby", Target::PreferStandby),
];

impl Config {
    /// Parses the URL and the variables. The files that they name are read only when connecting.
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, |name| std::env::var(name).ok())
    }

    /// Like [`parse`](Self::parse), with `variable` in the place of the environment.
    pub fn parse_with(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let url = Url::parse(url)?;
        let password_has_space = url.parameters.iter().any(|(name, value)| name == "password" && value.contains(' '));
        let mut settings = merge(url, variable)?;
        let seconds = |seconds: i32| u64::try_from(seconds).ok().filter(|n| *n > 0).map(Duration::from_secs);
        let config = Self {
            hosts: hosts(&mut settings)?,
            login: login(&mut settings)?,
            passfile: settings.take("passfile"),
            password_has_space,
            tls: tls_options(&mut settings)?,
            target: settings.choice("target_session_attrs", &TARGETS)?.unwrap_or(Target::Any),
            shuffle_hosts: settings.choice("load_balance_hosts", &[("disable", false), ("random", true)])?
                == Some(true),
            connect_timeout: settings.number("connect_timeout")?.and_then(seconds).unwrap_or(CONNECT_TIMEOUT),
            tcp: TcpOptions {
                keepalives: settings.number::<i32>("keepalives")? != Some(0),
                idle: settings.number("keepalives_idle")?.and_then(seconds).unwrap_or(KEEPALIVE_IDLE),
                interval: settings.number("keepalives_interval")?.and_then(seconds),
                count: settings.number("keepalives_count")?.filter(|count| *count > 0),
                user_timeout_ms: settings.number("tcp_user_timeout")?,
            },
        };
        settings.finish()?;
        Ok(config)
    }

    pub fn application_name(&self) -> Option<&str> {
        self.login.get_application_name()
    }

    pub fn set_default_application_name(&mut self, name: &str) {
        if self.application_name().is_none() {
            self.login.application_name(name);
        }
    }

    /// Makes it pass over a standby, unless the URL asks for a kind of server.
    pub fn require_primary(&mut self) {
        if self.target == Target::Any {
            self.target = Target::ReadWrite;
        }
    }

    /// Each host's name or socket folder, with its port.
    pub fn hosts(&self) -> Vec<(String, u16)> {
        let name = |host: &Host| host.address.map_or_else(|| host.name.clone(), |address| address.to_string());
        self.hosts.iter().map(|host| (name(host), host.port)).collect()
    }

    pub fn user(&self) -> &str {
        self.login.get_user().unwrap_or_default()
    }

    pub fn database(&self) -> &str {
        self.login.get_dbname().unwrap_or(self.user())
    }

    /// From the URL or `PGPASSWORD`. The password file is read only when connecting.
    pub fn password(&self) -> Option<String> {
        self.login.get_password().map(|password| String::from_utf8_lossy(password).into())
    }

    /// Whether it reaches only hosts that `other` reaches, and asks no less of TLS.
    pub fn is_within(&self, other: &Self) -> bool {
        let is_named = |host: &Host| {
            let is_same = |it: &Host| {
                it.name.eq_ignore_ascii_case(&host.name) && (it.address, it.port) == (host.address, host.port)
            };
            other.hosts.iter().any(is_same)
        };
        self.hosts.iter().all(is_named) && self.tls.mode >= other.tls.mode
    }
}

/// The URL's parameters override its other parts, and those override the variables.
fn merge(url: Url, variable: impl Fn(&str) -> Option<String>) -> Result<Settings> {
    let mut settings = Settings::default();
    for (name, parameter) in VARIABLES {
        variable(name).into_iter().for_each(|value| settings.set(parameter, value));
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = url.hosts.into_iter().unzip();
    let parts = [("user", url.user), ("password", url.password), ("dbname", url.database)];
    let lists = [("host", hosts), ("port", ports)].map(|(name, list)| (name, list.join(",")));
    for (name, value) in parts.into_iter().chain(lists.into_iter().filter(|(_, list)| list.contains(|c| c != ','))) {
        if !value.is_empty() {
            settings.set(name, value);
        }
    }
    let mut options = Vec::from_iter(variable("PGOPTIONS"));
    for (name, value) in url.parameters {
        if let Some((_, remedy)) = UNSUPPORTED.iter().find(|(known, _)| *known == name && !value.is_empty()) {
            return Err(invalid(format!("the URL's parameter `{name}` is not supported: {remedy}")));
        }
        match (name.as_str(), value.as_str()) {
            ("options", _) => options.push(value),
            ("ssl", "true") | ("requiressl", "1") => settings.set("sslmode", "require".into()),
            ("requiressl", _) | ("gssencmode", "disable" | "prefer") => {}
            ("gssencmode", _) => return Err(invalid("`gssencmode` is not supported: use sslmode=verify-full")),
            _ if IGNORED.split(' ').any(|ignored| ignored == name) => {}
            _ => settings.set(&name, value),
        }
    }
    settings.set("options", options.join(" "));
    Ok(settings)
}

fn hosts(settings: &mut Settings) -> Result<Vec<Host>> {
    let mut list = |name| -> Vec<String> {
        settings.take(name).map(|list| list.split(',').map(|item| item.trim().into()).collect()).unwrap_or_default()
    };
    let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err(invalid("give one `hostaddr` for each host, or none"));
    } else if ![0, 1, count].contains(&ports.len()) {
        return Err(invalid("give one port, or one for each host"));
    }
    let host = |index: usize| {
        let address = addresses.get(index).filter(|address| !address.is_empty()).map(|address| address.parse());
        let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty()).map(|port| port.parse());
        Ok(Host {
            name: names.get(index).map(|name| name.trim_matches(['[', ']']).into()).unwrap_or_default(),
            address: address.transpose().map_err(|_| invalid("`hostaddr` is not an IP address"))?,
            port: port.unwrap_or(Ok(5432)).map_err(|_| invalid("`port` is not a port's number"))?,
        })
    };
    (0..count).map(host).collect()
}

fn login(settings: &mut Settings) -> Result<tokio_postgres::Config> {
    let mut login = tokio_postgres::Config::new();
    let user = settings.take("user").or_else(|| whoami::username().ok());
    login.user(user.ok_or_else(|| invalid("the URL names no user, and this process's user has no name"))?);
    if let Some(password) = settings.take("password") {
        login.password(password);
    }
    if let Some(database) = settings.take("dbname") {
        login.dbname(database);
    }
    if let Some(options) = settings.take("options") {
        login.options(options);
    }
    if let Some(name) = settings.take("application_name").or(settings.take("fallback_application_name")) {
        login.application_name(name);
    }
    use ChannelBinding::{Disable, Prefer, Require};
    let binding =
        settings.choice("channel_binding", &[("disable", Disable), ("prefer", Prefer), ("require", Require)])?;
    login.channel_binding(binding.unwrap_or(Prefer));
    Ok(login)
}

fn tls_options(settings: &mut Settings) -> Result<TlsOptions> {
    const MODES: [(&str, SslMode); 6] = [
        ("disable", SslMode::Disable),
        ("allow", SslMode::Allow),
        ("prefer", SslMode::Prefer),
        ("require", SslMode::Require),
        ("verify-ca", SslMode::VerifyCa),
        ("verify-full", SslMode::VerifyFull),
    ];
    const MINOR_VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

    let (mode, roots) = (settings.choice("sslmode", &MODES)?, settings.take("sslrootcert"));
    let mode = match (mode, roots.as_deref() == Some("system")) {
        (None | Some(SslMode::VerifyFull), true) => SslMode::VerifyFull,
        (Some(_), true) => return Err(invalid("sslrootcert=system needs sslmode=verify-full")),
        (mode, false) => mode.unwrap_or(SslMode::Prefer),
    };
    let is_direct = settings.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true);
    if is_direct && mode < SslMode::Require {
        return Err(invalid("sslnegotiation=direct needs sslmode=require, verify-ca or verify-full"));
    }
    let oldest = settings.choice("ssl_min_protocol_version", &MINOR_VERSIONS)?.unwrap_or(2).max(2);
    let newest = settings.choice("ssl_max_protocol_version", &MINOR_VERSIONS)?.unwrap_or(3);
    if newest < oldest {
        return Err(invalid("`ssl_max_protocol_version` must allow TLSv1.2 or TLSv1.3"));
    }
    let sends_certificate = settings.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
    Ok(TlsOptions {
        mode,
        roots,
        certificate: settings.take("sslcert"),
        key: settings.take("sslkey"),
        sends_certificate: sends_certificate.unwrap_or(true),
        sends_name: settings.number::<u8>("sslsni")? != Some(0),
        is_direct,
        minor_versions: oldest..=newest,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Config> {
        Config::parse_with(url, |_| None)
    }

    fn hosts(url: &str) -> String {
        let hosts = parse(url).unwrap().hosts;
        hosts.iter().map(|host| format!("{} {}", host.name, host.port)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn hosts_are_read_in_each_of_libpqs_forms() {
        assert_eq!(hosts("postgres://u@a:1,[::1],b:3/d"), "a 1, ::1 5432, b 3");
        assert_eq!(hosts("postgres://a,b/d?port=7"), "a 7, b 7");
        assert_eq!(hosts("postgres://u:p@/d?host=/run/db&port=7"), "/run/db 7");
        assert_eq!(hosts("postgresql://%2Frun%2Fdb/d"), "/run/db 5432");
        assert_eq!(hosts("postgresql://"), " 5432");
    }

    #[test]
    fn the_url_overrides_the_variables_and_adds_to_their_options() {
        let variables = [("PGUSER", "v"), ("PGPASSWORD", "secret"), ("PGPORT", "7"), ("PGOPTIONS", "-c a=1")];
        let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|it| it.1.to_owned());
        let url = "postgres://h/d?user=app@shop&options=-c+b%3D2&sslmode=Require";
        let config = Config::parse_with(url, variable).unwrap();
        assert_eq!((config.login.get_user(), config.login.get_password()), (Some("app@shop"), Some(&b"secret"[..])));
        assert_eq!(config.login.get_options(), Some("-c a=1 -c b=2"));
        assert_eq!((config.hosts[0].port, config.tls.mode), (7, SslMode::Require));
    }

    #[test]
    fn an_error_names_the_remedy_and_no_password() {
        for (url, remedy) in [
            ("postgres://u:hunter2/x@h/d", "%2F"),
            ("postgres://u:12/hunter2@h/d", "%2F"),
            ("postgres://u:12?hunter2@h/d", "%3F"),
            ("postgres://u:x#hunter2@h/d", "%23"),
            ("postgres://h/d?password=x&hunter2", "it takes host"),
            ("postgres://h/d?sslmod=require", "did you mean `sslmode`?"),
            ("postgres://h/d?sslmode=hunter2", "verify-full"),
            ("postgres://h/d?sslpassword=hunter2", "openssl pkey"),
            ("postgres://h/d?service=hunter2", "in the URL"),
            ("postgres://h/d?sslrootcert=system&sslmode=require", "verify-full"),
            ("postgres://a,b,c/d?port=1,2", "one for each host"),
        ] {
            let error = parse(url).map(drop).unwrap_err().to_string();
            assert!(error.contains(remedy) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
