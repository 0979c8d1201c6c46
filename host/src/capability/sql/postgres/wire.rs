//! PostgreSQL's messages on one socket.
//!
//! tokio-postgres logs in, and its protocol crate writes and reads each message. Its client is not used, because that
//! prepares named statements to learn types, and behind a pooler a name may be another client's.

use std::io;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use futures_util::FutureExt;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DATA_ROW_TAG, ErrorResponseBody, Message, NOTICE_RESPONSE_TAG};
use postgres_protocol::message::frontend;
use thallo_core::database::postgres::{Canceller, Config, Socket, server_error};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use crate::capability::Error;
use crate::capability::sql::driver::{DriverError, USE_A_TRANSACTION};

const TEXT: i16 = 0;
const BINARY: i16 = 1;
/// The SQLSTATE of `currval` and `lastval` in a session that has not called `nextval`. Other errors have it too.
const NOT_IN_PREREQUISITE_STATE: &str = "55000";
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Parameter {
    Null,
    /// Text that the server parses as the type of the parameter.
    Text(String),
    Bytes(Vec<u8>),
}

/// Messages that are sent together. Every statement among them is unnamed, and is bound before the next Sync.
#[derive(Default)]
pub struct Request {
    bytes: BytesMut,
    /// How many times the server will say that it is ready.
    answers: usize,
}

impl Request {
    /// Asks for the types of the statement's parameters and columns.
    pub fn describe(mut self, statement: &str) -> Result<Self, DriverError> {
        frontend::parse("", statement, [], &mut self.bytes).map_err(unsendable)?;
        frontend::describe(b'S', "", &mut self.bytes).map_err(unsendable)?;
        Ok(self)
    }

    /// Runs the statement that was just described. Its rows come in binary.
    pub fn execute(mut self, parameters: &[Parameter]) -> Result<Self, DriverError> {
        let formats = parameters.iter().map(|it| if let Parameter::Bytes(_) = it { BINARY } else { TEXT });
        let write = |parameter: &Parameter, bytes: &mut BytesMut| {
            match parameter {
                Parameter::Null => return Ok(IsNull::Yes),
                Parameter::Text(text) => bytes.put_slice(text.as_bytes()),
                Parameter::Bytes(value) => bytes.put_slice(value),
            }
            Ok(IsNull::No)
        };
        frontend::bind("", "", formats, parameters, write, [BINARY], &mut self.bytes)
            .map_err(|_| unsendable("it has too many parameters, or too large ones"))?;
        frontend::execute("", 0, &mut self.bytes).map_err(unsendable)?;
        Ok(self)
    }

    /// Runs a statement that has neither parameters nor rows.
    pub fn command(mut self, statement: &str) -> Result<Self, DriverError> {
        frontend::parse("", statement, [], &mut self.bytes).map_err(unsendable)?;
        self.execute(&[])
    }

    /// Adds a Sync, at which the server ends an answer. After an error, the server skips all messages up to it.
    pub fn sync(mut self) -> Self {
        frontend::sync(&mut self.bytes);
        self.answers += 1;
        self
    }

    /// Runs several statements, up to the first that fails, with one answer.
    pub fn script(mut self, statements: &str) -> Result<Self, DriverError> {
        frontend::query(statements, &mut self.bytes).map_err(unsendable)?;
        self.answers += 1;
        Ok(self)
    }
}

fn unsendable(why: impl std::fmt::Display) -> DriverError {
    DriverError::Refused(Error::Invalid(format!("the statement cannot be sent: {why}")))
}

pub struct Wire {
    socket: BufReader<Socket>,
    canceller: Canceller,
    max_message: usize,
    unread_answers: usize,
}

impl Wire {
    pub async fn connect(config: &Config, max_message: usize) -> Result<Self, DriverError> {
        let (socket, canceller) = config.connect_socket().await?;
        Ok(Self { socket: BufReader::new(socket), canceller, max_message, unread_answers: 0 })
    }

    pub fn is_idle(&self) -> bool {
        self.unread_answers == 0
    }

    pub async fn send(&mut self, request: Request) -> Result<(), DriverError> {
        self.unread_answers += request.answers;
        self.socket.write_all(&request.bytes).await?;
        Ok(self.socket.flush().await?)
    }

    /// Reads one answer, and passes its messages to `take`. If the error is `DriverError::Refused`, the whole answer
    /// has been read.
    pub async fn answer(
        &mut self,
        wants_rows: bool,
        mut take: impl FnMut(Message) -> Result<(), DriverError> + Send,
    ) -> Result<(), DriverError> {
        let mut outcome = Ok(());
        loop {
            match self.next(wants_rows).await? {
                Message::ReadyForQuery(_) => {
                    self.unread_answers = self.unread_answers.saturating_sub(1);
                    return outcome;
                }
                Message::ErrorResponse(body) => match refusal(&body)? {
                    refused @ DriverError::Refused(_) => outcome = outcome.and(Err(refused)),
                    error => return Err(error),
                },
                Message::CopyInResponse(_) | Message::CopyOutResponse(_) => {
                    return Err(DriverError::Lost("COPY cannot use STDIN or STDOUT here; use INSERT or SELECT".into()));
                }
                message => match take(message) {
                    Err(refused @ DriverError::Refused(_)) => outcome = outcome.and(Err(refused)),
                    taken => taken?,
                },
            }
        }
    }

    /// Reads an answer in which only an error matters.
    pub async fn outcome(&mut self) -> Result<(), DriverError> {
        self.answer(false, |_| Ok(())).await
    }

    /// Reads the next message. One that is too large is refused by its header. Notices and unwanted rows are skipped
    /// without being buffered.
    async fn next(&mut self, wants_rows: bool) -> Result<Message, DriverError> {
        loop {
            let mut header = [0; 5];
            self.socket.read_exact(&mut header).await?;
            let [tag, length @ ..] = header;
            let body = (u32::from_be_bytes(length) as usize).saturating_sub(length.len());
            if tag == NOTICE_RESPONSE_TAG || (tag == DATA_ROW_TAG && !wants_rows) {
                tokio::io::copy_buf(&mut (&mut self.socket).take(body as u64), &mut tokio::io::sink()).await?;
                continue;
            } else if body > self.max_message {
                return Err(DriverError::TooLarge);
            }
            let mut bytes = BytesMut::zeroed(header.len() + body);
            bytes[..header.len()].copy_from_slice(&header);
            self.socket.read_exact(&mut bytes[header.len()..]).await?;
            return Message::parse(&mut bytes)?
                .ok_or_else(|| DriverError::Lost("the server sent half a message".into()));
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if self.is_idle() {
            let mut terminate = BytesMut::new();
            frontend::terminate(&mut terminate);
            // Terminate only spares the server a line in its log, so a failure to send it does not matter.
            let _ = self.socket.write_all(&terminate).now_or_never();
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // Cancel the running statement. The server would otherwise finish it, and keep its locks until then.
            let socket = std::mem::replace(self.socket.get_mut(), Box::new(tokio::io::empty()));
            let canceller = self.canceller.clone();
            runtime.spawn(async move {
                cancel_or_warn(&canceller).await;
                drop(socket);
            });
        }
    }
}

async fn cancel_or_warn(canceller: &Canceller) {
    let why = match tokio::time::timeout(CANCEL_TIMEOUT, canceller.cancel()).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer in {CANCEL_TIMEOUT:?}"),
    };
    tracing::warn!("a plugin's abandoned statement on PostgreSQL could not be cancelled, and may still run: {why}");
}

fn refusal(body: &ErrorResponseBody) -> io::Result<DriverError> {
    let field = |tag: u8| -> io::Result<Option<String>> {
        let found = body.fields().find(|field| Ok(field.type_() == tag))?;
        Ok(found.map(|field| String::from_utf8_lossy(field.value_bytes()).into()))
    };
    let (mut message, sqlstate) = (field(b'M')?.unwrap_or_default(), field(b'C')?.unwrap_or_default());
    if let Some((_, rest)) = field(b'W')?.unwrap_or_default().rsplit_once("unnamed portal parameter $") {
        message =
            format!("parameter ${}: {message}", rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default());
    }
    let needs_session = matches!(field(b'R')?.as_deref(), Some("currval_oid" | "lastval"));
    // A pooler sends the severity only in the field that servers translate.
    let ends_session = field(b'V')?.or(field(b'S')?).as_deref() != Some("ERROR");
    if sqlstate == NOT_IN_PREREQUISITE_STATE && needs_session {
        message += &format!(", which lasts only within a transaction; use RETURNING, or {USE_A_TRANSACTION}");
        return Ok(DriverError::Refused(Error::Invalid(server_error(message, sqlstate, false).to_string())));
    }
    Ok(server_error(message, sqlstate, ends_session).into())
}

impl From<io::Error> for DriverError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Lost("the server closed the connection".into()),
            _ => Self::Lost(error.to_string()),
        }
    }
}
