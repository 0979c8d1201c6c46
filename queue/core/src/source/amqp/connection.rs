//! One AMQP connection with one channel: the socket, the handshake and the heartbeats.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use amq_protocol_uri::{AMQPScheme, AMQPUri, SASLMechanism};
use bytes::Bytes;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::frame::{self, Method, Request};
use crate::config::Tls;
use crate::{Error, Result};

/// The heartbeat period in seconds, unless the URL has a `heartbeat`.
const DEFAULT_HEARTBEAT_SECONDS: u16 = 5;
/// The smallest frame size that the specification allows.
const MIN_FRAME_SIZE: u32 = 4096;
/// RabbitMQ's default frame size.
const MAX_FRAME_SIZE: u32 = 128 << 10;
/// The capacity of the channel of events. It exceeds the messages of two prefetch windows, and the confirmations of one
/// batch.
const EVENT_CAPACITY: usize = 4096;
const WRITE_CAPACITY: usize = 16;

/// What the broker sent, and when it arrived.
pub(super) struct Event {
    pub method: Method,
    /// Empty unless the method carries a message.
    pub content: Content,
    pub at: Instant,
}

#[derive(Default)]
pub(super) struct Content {
    pub message_id: Option<Bytes>,
    pub body: Bytes,
}

/// Dropping it ends its tasks, which closes the socket.
pub(super) struct Connection {
    /// The major and minor version, if the broker is RabbitMQ.
    pub rabbitmq: Option<(u32, u32)>,
    pub frame_max: u32,
    pub heartbeat: Duration,
    events: mpsc::Receiver<io::Result<Event>>,
    writes: mpsc::Sender<Vec<u8>>,
    _tasks: JoinSet<()>,
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Connection {
    /// Logs in and opens the channel. `name` is what the broker's management pages show.
    pub async fn open(url: &str, tls: Option<&Tls>, name: &str) -> Result<Self> {
        let uri: AMQPUri = url.parse().map_err(Error::Config)?;
        let (mechanism, response) = credentials(&uri)?;
        let mut socket = BufReader::with_capacity(64 << 10, dial(&uri, tls).await?);

        let Method::Start { rabbitmq } = exchange(&mut socket, frame::PROTOCOL_HEADER).await? else {
            return Err(connection_error(protocol_error()));
        };
        let login = Request::StartOk { name, mechanism, response: &response };
        let Method::Tune { frame_max, heartbeat } = exchange(&mut socket, &login.encode()).await? else {
            return Err(connection_error(protocol_error()));
        };
        let frame_max = lower_limit(frame_max, uri.query.frame_max.unwrap_or(MAX_FRAME_SIZE));
        let frame_max = frame_max.clamp(MIN_FRAME_SIZE, MAX_FRAME_SIZE);
        let heartbeat = lower_limit(heartbeat, uri.query.heartbeat.unwrap_or(DEFAULT_HEARTBEAT_SECONDS));
        let vhost = if uri.vhost.is_empty() { "/" } else { &uri.vhost };
        let open = [Request::TuneOk { frame_max, heartbeat }.encode(), Request::Open { vhost }.encode()];
        exchange(&mut socket, &open.concat()).await?;
        exchange(&mut socket, &Request::OpenChannel.encode()).await?;

        let heartbeat = Duration::from_secs(heartbeat.into());
        let (reader, writer) = tokio::io::split(socket);
        let ((to_events, events), (writes, to_write)) = (mpsc::channel(EVENT_CAPACITY), mpsc::channel(WRITE_CAPACITY));
        let mut tasks = JoinSet::new();
        tasks.spawn(read_events(reader, to_events.clone()));
        tasks.spawn(async move {
            if let Err(error) = write_frames(writer, to_write, heartbeat).await {
                // Sending fails only if the connection has been dropped, and then nobody needs the error.
                let _ = to_events.send(Err(error)).await;
            }
        });
        Ok(Self { rabbitmq, frame_max, heartbeat, events, writes, _tasks: tasks })
    }

    /// Queues whole frames. If they cannot be written, the writing task reports that as an event.
    pub async fn send(&self, frames: Vec<u8>) {
        let _ = self.writes.send(frames).await;
    }

    /// Waits for the next event. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Event> {
        self.events.recv().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into())).map_err(connection_error)
    }

    /// The next event, if one has arrived.
    pub fn try_next(&mut self) -> Result<Option<Event>> {
        self.events.try_recv().ok().transpose().map_err(connection_error)
    }
}

/// The error for a connection or channel that the broker has closed.
pub(super) fn closed(code: u16, text: String) -> Error {
    match code {
        // These mean no access, another connection's exclusive queue, a failed precondition such as a message's size,
        // and no such virtual host.
        403 | 405 | 406 | 530 => Error::Refused(text),
        _ => Error::Unavailable(text),
    }
}

/// The lower of two limits, where zero means no limit.
fn lower_limit<T: Ord + Default + Copy>(a: T, b: T) -> T {
    if a.min(b) == T::default() { a.max(b) } else { a.min(b) }
}

fn credentials(uri: &AMQPUri) -> Result<(&'static str, Vec<u8>)> {
    let (user, mechanism) = (&uri.authority.userinfo, uri.query.auth_mechanism.unwrap_or_default());
    let mut response = Vec::new();
    match mechanism {
        SASLMechanism::Plain => response = format!("\0{}\0{}", user.username, user.password).into_bytes(),
        SASLMechanism::AMQPlain => {
            frame::put_text_field(&mut response, "LOGIN", &user.username);
            frame::put_text_field(&mut response, "PASSWORD", &user.password);
        }
        SASLMechanism::External | SASLMechanism::Anonymous => {}
        SASLMechanism::RabbitCrDemo => {
            return Err(Error::Config("`auth_mechanism` must be plain, amqplain, external or anonymous".into()));
        }
    }
    Ok((mechanism.name(), response))
}

async fn dial(uri: &AMQPUri, tls: Option<&Tls>) -> Result<Box<dyn Socket>> {
    let host = uri.authority.host.as_str();
    let tls = (uri.scheme == AMQPScheme::AMQPS).then(|| tls_settings(tls)).transpose()?;
    let socket = TcpStream::connect((host, uri.authority.port)).await.map_err(connection_error)?;
    socket.set_nodelay(true).map_err(connection_error)?;
    let Some(tls) = tls else { return Ok(Box::new(socket)) };
    let name = ServerName::try_from(host.to_owned()).map_err(|error| Error::Config(format!("the host: {error}")))?;
    Ok(Box::new(tokio_rustls::TlsConnector::from(Arc::new(tls)).connect(name, socket).await.map_err(connection_error)?))
}

/// TLS settings that trust the system's authorities, and those in `tls.ca`. A system authority that cannot be read is
/// left out; if it was needed, the handshake fails and says so.
fn tls_settings(tls: Option<&Tls>) -> Result<rustls::ClientConfig> {
    fn bad<E: std::fmt::Display>(key: &str) -> impl Fn(E) -> Error {
        move |error| Error::Config(format!("`tls.{key}`: {error}"))
    }
    crate::config::install_crypto_provider();
    let (ca, identity) = tls.map(Tls::read).transpose()?.map(|pem| (pem.ca, pem.identity)).unwrap_or_default();
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for certificate in CertificateDer::pem_slice_iter(&ca.unwrap_or_default()) {
        roots.add(certificate.map_err(bad("ca"))?).map_err(bad("ca"))?;
    }
    let provider = CryptoProvider::get_default().ok_or_else(|| Error::Config("rustls has no provider".into()))?;
    let settings = rustls::ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let settings = settings.map_err(|error| Error::Config(error.to_string()))?.with_root_certificates(roots);
    let Some((chain, key)) = identity else { return Ok(settings.with_no_client_auth()) };
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<std::result::Result<_, _>>().map_err(bad("cert"))?;
    settings.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(&key).map_err(bad("key"))?).map_err(bad("cert"))
}

/// One step of the handshake.
async fn exchange(socket: &mut impl Socket, frames: &[u8]) -> Result<Method> {
    socket.write_all(frames).await.map_err(connection_error)?;
    socket.flush().await.map_err(connection_error)?;
    match read_event(socket).await.map_err(connection_error)?.method {
        Method::Close { code, text } => Err(closed(code, text)),
        method => Ok(method),
    }
}

async fn write_frames(
    mut socket: impl AsyncWrite + Unpin,
    mut writes: mpsc::Receiver<Vec<u8>>,
    heartbeat: Duration,
) -> io::Result<()> {
    let longest_silence = if heartbeat.is_zero() { Duration::MAX } else { heartbeat / 2 };
    loop {
        match tokio::time::timeout(longest_silence, writes.recv()).await {
            Ok(Some(frames)) => socket.write_all(&frames).await?,
            Ok(None) => return Ok(()),
            Err(_silent) => socket.write_all(frame::HEARTBEAT_FRAME).await?,
        }
        socket.flush().await?;
    }
}

async fn read_events(mut socket: impl AsyncRead + Unpin, events: mpsc::Sender<io::Result<Event>>) {
    loop {
        let event = read_event(&mut socket).await;
        let is_last = event.is_err();
        if events.send(event).await.is_err() || is_last {
            return;
        }
    }
}

async fn read_event(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Event> {
    let mut payload = Vec::new();
    read_frame(socket, frame::METHOD, &mut payload).await?;
    let (method, at) = (Method::decode(payload.into()).ok_or_else(protocol_error)?, Instant::now());
    if !matches!(method, Method::Deliver { .. } | Method::Return) {
        return Ok(Event { method, content: Content::default(), at });
    }
    let (mut header, mut body) = (Vec::new(), Vec::new());
    read_frame(socket, frame::HEADER, &mut header).await?;
    let (size, message_id) = frame::decode_header(header.into()).ok_or_else(protocol_error)?;
    while (body.len() as u64) < size {
        read_frame(socket, frame::BODY, &mut body).await?;
    }
    Ok(Event { method, content: Content { message_id, body: body.into() }, at })
}

/// Appends the payload of the next frame that is no heartbeat, which must be of the kind `expected`.
///
/// The agreed frame size is not enforced: RabbitMQ sends a message's headers in one frame, however long they are.
async fn read_frame(socket: &mut (impl AsyncRead + Unpin), expected: u8, payload: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let mut head = [0; 7];
        socket.read_exact(&mut head).await?;
        let [kind, _, _, length @ ..] = head;
        if kind != expected && kind != frame::HEARTBEAT {
            return Err(protocol_error());
        }
        let length = u32::from_be_bytes(length);
        payload.reserve(length.min(MAX_FRAME_SIZE) as usize);
        (&mut *socket).take(length.into()).read_to_end(payload).await?;
        if socket.read_u8().await? != frame::END {
            return Err(protocol_error());
        }
        if kind == expected {
            return Ok(());
        }
    }
}

pub(super) fn protocol_error() -> io::Error {
    io::Error::other("the reply is not AMQP 0-9-1; check the port, and whether it needs amqps://")
}

pub(super) fn connection_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::Unavailable("the broker closed the connection".into()),
        _ => Error::Unavailable(error.to_string()),
    }
}
