//! Redis's protocol on one socket. Replies are parsed here because the `redis` crate buffers each one whole, and so
//! cannot refuse one that is too large.

use std::io;

use redis::ConnectionInfo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::Item;

/// A limit on size that is enough for the reply to AUTH, SELECT or PING.
pub const MAX_SHORT_REPLY: usize = 4 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
}

pub enum Reply {
    Items(Vec<Item>),
    /// The first error in the reply. The connection can still be used.
    Refused(String),
    /// The rest of the reply is unread, so the connection must be closed.
    TooLarge,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream: BufReader::new(stream) }
    }

    pub async fn log_in(&mut self, info: &ConnectionInfo) -> anyhow::Result<()> {
        let settings = info.redis_settings();
        if let Some(password) = settings.password() {
            let words: Vec<_> = ["AUTH"].into_iter().chain(settings.username()).chain([password]).collect();
            // The server's error is left out, since it may quote the password.
            let accepted = matches!(self.send(&words, MAX_SHORT_REPLY).await?, Reply::Items(_));
            anyhow::ensure!(accepted, "the server refuses the user or password");
        }
        if settings.db() != 0
            && let Reply::Refused(why) = self.send(&["SELECT", &settings.db().to_string()], MAX_SHORT_REPLY).await?
        {
            anyhow::bail!(why);
        }
        Ok(())
    }

    /// Sends a command and reads its reply, unless that takes more than `remaining` bytes.
    pub async fn send(&mut self, words: &[impl AsRef<[u8]>], remaining: usize) -> io::Result<Reply> {
        let mut command = redis::Cmd::new();
        words.iter().for_each(|word| _ = command.arg(word.as_ref()));
        self.stream.write_all(&command.get_packed_command()).await?;
        self.stream.flush().await?;
        read(&mut self.stream, remaining).await
    }
}

/// Reads one reply as a flat list of items. As in RESP2 itself, an array's length is followed by its elements.
async fn read(stream: &mut BufReader<Box<dyn Stream>>, mut remaining: usize) -> io::Result<Reply> {
    let garbled = || io::Error::other("the server does not speak Redis's protocol");
    let (mut items, mut refusal, mut missing_items, mut line) = (Vec::new(), None, 1_u64, Vec::new());
    while missing_items > 0 {
        line.clear();
        (&mut *stream).take(remaining as u64).read_until(b'\n', &mut line).await?;
        let Some(left) = remaining.checked_sub(line.len() + size_of::<Item>()) else { return Ok(Reply::TooLarge) };
        (remaining, missing_items) = (left, missing_items - 1);
        let Some([kind, text @ ..]) = line.strip_suffix(b"\r\n") else {
            return Err(io::Error::other("the server closed the connection"));
        };
        let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
        match (kind, number) {
            (b'+', _) => items.push(Item::Bytes(text.into())),
            (b'-', _) => _ = refusal.get_or_insert_with(|| String::from_utf8_lossy(text).into_owned()),
            (b':', Some(number)) => items.push(Item::Integer(number)),
            (b'$' | b'*', Some(..0)) => items.push(Item::Nil),
            (b'$' | b'*', Some(length)) if length as u64 > remaining as u64 => return Ok(Reply::TooLarge),
            (b'*', Some(length)) => {
                missing_items += length as u64;
                items.push(Item::Array(length.try_into().map_err(|_| garbled())?));
            }
            (b'$', Some(length)) => {
                let mut bytes = vec![0; length as usize];
                stream.read_exact(&mut bytes).await?;
                stream.read_exact(&mut [0; 2]).await?;
                remaining -= bytes.len();
                items.push(Item::Bytes(bytes));
            }
            _ => return Err(garbled()),
        }
    }
    Ok(refusal.map_or(Reply::Items(items), Reply::Refused))
}
