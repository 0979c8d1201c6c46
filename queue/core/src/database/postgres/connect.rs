//! Tries each host and each of its addresses, with TLS or without, until one logs in and is of the kind wanted.

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::AsyncReadExt;
use tokio_postgres::config::{SslMode as DriverSslMode, SslNegotiation};
use tokio_postgres::{CancelToken, Client, SimpleQueryMessage};

use super::config::{Config, Target};
use super::error::classify;
use super::passfile;
use super::socket::{self, Address, Host, TcpOptions};
use super::stream::{AlreadyNegotiated, Stream};
use super::tls::{self, SslMode};
use crate::database::url::invalid;
use crate::database::{CONNECT_TIMEOUT, Error, Result, blocking, with_timeout};

/// The server is starting, stopping or recovering.
const CANNOT_CONNECT_NOW: &str = "57P03";
/// No line of pg_hba.conf lets the client in, which may depend on TLS.
const NOT_AUTHORIZED: &str = "28000";
const WRONG_PASSWORD: &str = "28P01";

pub struct Session {
    pub client: Client,
    pub driver: tokio_postgres::Connection<Stream, Stream>,
    pub stream: Stream,
    pub canceller: Canceller,
}

/// One way to reach one address.
#[derive(Clone)]
struct Route {
    address: Address,
    tcp: TcpOptions,
    tls: Option<RouteTls>,
}

#[derive(Clone)]
struct RouteTls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    is_direct: bool,
    is_required: bool,
}

/// Stops the statement that one connection is running.
#[derive(Clone)]
pub struct Canceller {
    route: Route,
    token: CancelToken,
}

impl Canceller {
    /// Sends the cancel request. Keep the statement's connection open until this returns, since a pooler uses that
    /// connection to find the server.
    pub async fn cancel(&self) -> Result<()> {
        with_timeout(CONNECT_TIMEOUT, async {
            let mut stream = self.route.open().await?;
            self.token.cancel_query_raw(stream.clone(), AlreadyNegotiated).await.map_err(|error| classify(&error))?;
            // The server answers by hanging up, which TLS reports as an error.
            let _ = stream.read_u8().await;
            Ok(())
        })
        .await
    }
}

pub async fn first_suitable(config: &Config) -> Result<Session> {
    if config.target != Target::PreferStandby {
        return first_of_kind(config, config.target).await;
    }
    match first_of_kind(config, Target::Standby).await {
        Ok(session) => Ok(session),
        // The second search tries the same hosts, so it reports any failure that matters.
        Err(_) => first_of_kind(config, Target::Any).await,
    }
}

/// As in libpq, a server that refuses the login ends the search, and one that cannot be reached does not.
async fn first_of_kind(config: &Config, target: Target) -> Result<Session> {
    let mut failures = Vec::new();
    for host in in_order(config, config.hosts.clone()) {
        let resolved = with_timeout(config.connect_timeout, async { Ok(socket::resolve(&host).await?) }).await;
        let addresses = resolved.unwrap_or_else(|error| {
            failures.push(format!("{}: {error}", host.name));
            Vec::new()
        });
        for address in in_order(config, addresses) {
            let attempt = async { check_kind(negotiate(config, &host, &address).await?, target).await };
            match with_timeout(config.connect_timeout, Box::pin(attempt)).await {
                Ok(session) => return Ok(session),
                Err(error)
                    if matches!(error, Error::Unavailable(_)) || error.sqlstate() == Some(CANNOT_CONNECT_NOW) =>
                {
                    failures.push(format!("{address}: {error}"));
                }
                Err(Error::TooLarge) => failures.push(format!("{address}: the server is not PostgreSQL")),
                Err(error) => return Err(with_remedy(config, error)),
            }
        }
    }
    Err(Error::Unavailable(failures.join("; ")))
}

fn in_order<T>(config: &Config, mut items: Vec<T>) -> Vec<T> {
    if config.shuffle_hosts {
        fastrand::shuffle(&mut items);
    }
    items
}

fn with_remedy(config: &Config, mut error: Error) -> Error {
    match &mut error {
        Error::Server(refusal) if refusal.sqlstate == WRONG_PASSWORD && config.password_has_space => {
            refusal.message += "; in a URL's parameters `+` is a space, so write a plus as %2B";
        }
        Error::Server(refusal) if refusal.message.starts_with("unsupported startup parameter") => {
            refusal.message += "; this pooler takes no `options`, so give the settings with ALTER ROLE ... SET";
        }
        Error::Config(why) if why.ends_with("did not use channel binding") => {
            *why += "; channel_binding=require needs TLS and a SCRAM password, and many poolers lack it";
        }
        Error::Config(why) if why.contains("unsupported") => *why += "; log in with a password or a certificate",
        _ => {}
    }
    error
}

/// `allow` tries plain text first and `prefer` TLS first. Each tries the other if the first is refused.
async fn negotiate(config: &Config, host: &Host, address: &Address) -> Result<Session> {
    let login = login(config, host, address).await?;
    let plain = Route { address: address.clone(), tcp: config.tcp, tls: None };
    let (Address::Tcp(ip), false) = (address, config.tls.mode == SslMode::Disable) else {
        return plain.log_in(&login).await;
    };
    let options = config.tls.clone();
    let tls = RouteTls {
        config: blocking(move || options.load()).await?,
        name: ServerName::try_from(host.name.clone()).unwrap_or_else(|_| ip.ip().into()),
        is_direct: config.tls.is_direct,
        is_required: config.tls.mode >= SslMode::Require,
    };
    let encrypted = Route { tls: Some(tls), ..plain.clone() };
    let (first, second) = match config.tls.mode {
        SslMode::Allow => (plain, encrypted),
        SslMode::Prefer => (encrypted, plain),
        _ => return encrypted.log_in(&login).await,
    };
    let is_worth_another_try = |error: &Error| match error {
        Error::Server(refusal) => refusal.sqlstate == NOT_AUTHORIZED || refusal.message.contains("SSL"),
        Error::Unavailable(why) => why.starts_with("TLS failed"),
        Error::Config(_) => true,
        Error::TooLarge => false,
    };
    match first.log_in(&login).await {
        Err(error) if is_worth_another_try(&error) => second
            .log_in(&login)
            .await
            .map_err(|second_error| if second_error.sqlstate() == Some(NOT_AUTHORIZED) { error } else { second_error }),
        result => result,
    }
}

async fn login(config: &Config, host: &Host, address: &Address) -> Result<tokio_postgres::Config> {
    let mut login = config.login.clone();
    // These two make the driver hand its stream to `AlreadyNegotiated` without writing anything first.
    login.ssl_mode(DriverSslMode::Require).ssl_negotiation(SslNegotiation::Direct);
    if login.get_password().is_some() {
        return Ok(login);
    }
    let mut names = vec![host.name.clone()];
    match (address, host.address) {
        (Address::Unix(path), _) => {
            names.extend(["localhost".into(), path.parent().unwrap_or(path).to_string_lossy().into()]);
        }
        (_, ip) if host.name.is_empty() => names.push(ip.map_or("localhost".into(), |ip| ip.to_string())),
        _ => {}
    }
    let (file, port) = (config.passfile.clone(), host.port);
    blocking(move || {
        let (names, user) = (Vec::from_iter(names.iter().map(String::as_str)), login.get_user().unwrap_or_default());
        if let Some(password) = passfile::find(file.as_deref(), &names, port, login.get_dbname().unwrap_or(user), user)
        {
            login.password(password);
        }
        Ok(login)
    })
    .await
}

impl Route {
    async fn open(&self) -> Result<Stream> {
        let mut socket = socket::open(&self.address, self.tcp).await?;
        match &self.tls {
            Some(tls) if tls.is_direct || tls::request(&mut socket).await? => {
                tls::handshake(socket, tls.config.clone(), tls.name.clone()).await
            }
            Some(tls) if tls.is_required => Err(invalid("the server has no TLS, which `sslmode` asks for")),
            _ => Ok(Stream::new(socket, None)),
        }
    }

    async fn log_in(self, login: &tokio_postgres::Config) -> Result<Session> {
        let stream = self.open().await?;
        let connected = login.connect_raw(stream.clone(), AlreadyNegotiated).await;
        let (client, driver) = connected.map_err(|error| classify(&error))?;
        Ok(Session { canceller: Canceller { route: self, token: client.cancel_token() }, client, driver, stream })
    }
}

async fn check_kind(mut session: Session, target: Target) -> Result<Session> {
    let (wanted, condition) = match target {
        Target::Any | Target::PreferStandby => return Ok(session),
        Target::ReadWrite => ("read-write", "pg_catalog.current_setting('transaction_read_only') = 'off'"),
        Target::ReadOnly => ("read-only", "pg_catalog.current_setting('transaction_read_only') = 'on'"),
        Target::Primary => ("a primary", "NOT pg_catalog.pg_is_in_recovery()"),
        Target::Standby => ("a standby", "pg_catalog.pg_is_in_recovery()"),
    };
    let query = format!("SELECT WHERE {condition}");
    let answer = tokio::select! {
        answer = session.client.simple_query(&query) => answer,
        ended = &mut session.driver => ended.map(|()| Vec::new()),
    };
    let answer = answer.map_err(|error| Error::Unavailable(classify(&error).to_string()))?;
    if answer.iter().any(|message| matches!(message, SimpleQueryMessage::Row(_))) {
        Ok(session)
    } else {
        Err(Error::Unavailable(format!("it is not {wanted}, which `target_session_attrs` asks for")))
    }
}
