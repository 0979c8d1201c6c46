//! MySQL and MariaDB: the URL, TLS, and the settings that each session starts with.

use mysql_async::{ClientIdentity, Conn, DriverError, IoError, OptsBuilder, SslOpts};

use super::url::{Settings, Url, invalid};
use super::{CONNECT_TIMEOUT, Error, KEEPALIVE_IDLE, Result, ServerError, blocking, tls, with_timeout};

/// The least value for `max_allowed_packet`. The driver applies that bound in both directions, and sends a large
/// parameter in packets of this size.
const MIN_PACKET_LIMIT: usize = 16 << 20;
/// The errors after which a connection is of no more use: the server is shutting down or read-only, or the connection
/// was killed or idle for too long.
const CONNECTION_ERRORS: [u16; 5] = [1053, 1290, 1836, 1927, 4031];
/// A stand-in for the host's name under `VERIFY_CA`. The driver skips the check of the name only if it finds this word
/// in the text of rustls's error. That text quotes the expected name, so expecting this name puts the word there.
const UNCHECKED_NAME: &str = "NotValidForName";

#[derive(Clone, Copy, PartialEq, Eq)]
enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

const SSL_MODES: [(&str, SslMode); 5] = [
    ("DISABLED", SslMode::Disabled),
    ("PREFERRED", SslMode::Preferred),
    ("REQUIRED", SslMode::Required),
    ("VERIFY_CA", SslMode::VerifyCa),
    ("VERIFY_IDENTITY", SslMode::VerifyIdentity),
];

/// A parsed `mysql://` URL.
#[derive(Clone)]
pub struct Config {
    options: OptsBuilder,
    ssl_mode: SslMode,
    ssl_ca: Option<String>,
    /// The client's certificate and key.
    identity: Option<(String, String)>,
}

impl Config {
    /// Parses the URL. The files that it names are read only when connecting.
    pub fn parse(url: &str) -> Result<Self> {
        let url = Url::parse(url)?;
        let [(host, port)] = &url.hosts[..] else { return Err(invalid("a MySQL URL names one host")) };
        let mut settings = Settings::default();
        for (name, value) in url.parameters {
            settings.set(&name, value);
        }
        let socket = settings.take("socket");
        let ssl_ca = settings.take("ssl-ca");
        let ssl_mode = match settings.choice("ssl-mode", &SSL_MODES)? {
            // A URL that names an authority is taken to want the certificate checked against it.
            None | Some(SslMode::Required) if ssl_ca.is_some() => SslMode::VerifyCa,
            mode => mode.unwrap_or(SslMode::Preferred),
        };
        let identity = match (settings.take("ssl-cert"), settings.take("ssl-key")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(invalid("give both `ssl-cert` and `ssl-key`, or neither")),
        };
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        let options = OptsBuilder::default()
            .ip_or_hostname(if host.is_empty() { "localhost" } else { host })
            .tcp_port(port.parse().unwrap_or(3306))
            .user(given(url.user).or(Some("root".into())))
            .pass(given(url.password))
            .db_name(given(url.database))
            .socket(socket.clone())
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE_IDLE))
            .client_found_rows(true)
            // Only the driver's own pool uses this value. Setting it saves the query with which the driver would read
            // it.
            .wait_timeout(Some(0))
            .setup(vec![session_setup(&mut settings)]);
        let config =
            Self { options, ssl_mode: if socket.is_some() { SslMode::Disabled } else { ssl_mode }, ssl_ca, identity };
        settings.finish()?;
        Ok(config)
    }

    /// Connects. A row larger than `max_message` bytes, or than 16 MiB if that is more, closes the connection.
    pub async fn connect(&self, max_message: usize) -> Result<Conn> {
        let options = self.options.clone().max_allowed_packet(Some(max_message.max(MIN_PACKET_LIMIT)));
        with_timeout(CONNECT_TIMEOUT, self.negotiate(options)).await
    }

    async fn negotiate(&self, options: OptsBuilder) -> Result<Conn> {
        let connect = |ssl: Option<SslOpts>| Conn::new(options.clone().ssl_opts(ssl));
        if self.ssl_mode == SslMode::Disabled {
            return Ok(connect(None).await?);
        }
        let config = self.clone();
        let ssl = blocking(move || config.ssl_options()).await?;
        let error = match connect(Some(ssl.clone())).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let has_no_tls = matches!(error, mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer));
        Ok(match self.ssl_mode {
            SslMode::Preferred if has_no_tls || tls_cause(&error).is_some() => connect(None).await?,
            SslMode::VerifyCa if tls_cause(&error).is_some_and(tls::is_wrong_name) => {
                connect(Some(ssl.with_danger_tls_hostname_override(Some(UNCHECKED_NAME)))).await?
            }
            _ if has_no_tls => return Err(invalid("the server has no TLS, which `ssl-mode` or `ssl-ca` asks for")),
            _ => return Err(error.into()),
        })
    }

    /// Builds the TLS options. It reads files, so it blocks.
    fn ssl_options(&self) -> Result<SslOpts> {
        let mut options = SslOpts::default();
        if let Some((certificate, key)) = &self.identity {
            tls::certificates("ssl-cert", certificate)?;
            tls::private_key("ssl-key", key)?;
            let (certificate, key) = (tls::read("ssl-cert", certificate)?, tls::read("ssl-key", key)?);
            options = options.with_client_identity(Some(ClientIdentity::new(certificate.into(), key.into())));
        }
        let roots = match (self.ssl_mode, &self.ssl_ca) {
            (SslMode::VerifyCa | SslMode::VerifyIdentity, Some(ca)) => tls::certificates("ssl-ca", ca)?,
            (SslMode::VerifyCa | SslMode::VerifyIdentity, None) => tls::system_roots(),
            _ => return Ok(options.with_danger_accept_invalid_certs(true)),
        };
        Ok(options
            .with_disable_built_in_roots(true)
            .with_root_certs(roots.iter().map(|root| root.to_vec().into()).collect())
            .with_danger_skip_domain_validation(self.ssl_mode == SslMode::VerifyCa))
    }
}

/// The SQL that the driver runs on a new connection, and again after each reset.
fn session_setup(settings: &mut Settings) -> String {
    let mut quoted =
        |name| settings.take(name).map(|text| format!("'{}'", text.replace('\\', r"\\").replace('\'', "''")));
    let charset = quoted("charset").unwrap_or("'utf8mb4'".into());
    let collation = quoted("collation").map(|name| format!(" COLLATE {name}")).unwrap_or_default();
    format!(
        "SET sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT,NO_ENGINE_SUBSTITUTION'), autocommit = 1, \
         time_zone = '+00:00', NAMES {charset}{collation}"
    )
}

fn tls_cause(error: &mysql_async::Error) -> Option<&rustls::Error> {
    if let mysql_async::Error::Io(IoError::Io(error)) = error { tls::cause(error) } else { None }
}

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        if let Some(cause) = tls_cause(&error) {
            return tls::explain(cause, "ssl-ca", "ssl-mode=VERIFY_CA");
        }
        match error {
            mysql_async::Error::Server(error) => Self::Server(ServerError {
                is_fatal: CONNECTION_ERRORS.contains(&error.code) || error.state.starts_with("08"),
                number: Some(error.code),
                sqlstate: error.state,
                message: error.message,
            }),
            mysql_async::Error::Driver(DriverError::PacketTooLarge) => Self::TooLarge,
            // The driver does not export the type of this cause.
            mysql_async::Error::Io(IoError::Io(error)) if format!("{error:?}").contains("PacketTooLarge") => {
                Self::TooLarge
            }
            mysql_async::Error::Io(IoError::Io(error)) => error.into(),
            mysql_async::Error::Io(IoError::Tls(error)) => invalid(format!("TLS cannot be set up: {error}")),
            error => Self::Unavailable(error.to_string()),
        }
    }
}
