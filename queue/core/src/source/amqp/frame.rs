//! The frames of AMQP 0-9-1 that a feeder and a publisher use, with no I/O.
//!
//! Producers put any bytes in a message's properties, headers and routing key, whatever the
//! specification says. So none of them is decoded: they are stepped over by their lengths.

use bytes::{Buf, BufMut, Bytes};

pub(super) const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
pub(super) const HEARTBEAT_FRAME: &[u8] = &[HEARTBEAT, 0, 0, 0, 0, 0, 0, END];

pub(super) const METHOD: u8 = 1;
pub(super) const HEADER: u8 = 2;
pub(super) const BODY: u8 = 3;
pub(super) const HEARTBEAT: u8 = 8;
pub(super) const END: u8 = 0xCE;
/// The bytes that a frame's type, channel, length and end marker take.
const OVERHEAD: usize = 8;

const CONNECTION: u16 = 10;
const CHANNEL: u16 = 20;
const QUEUE: u16 = 50;
const BASIC: u16 = 60;
const CONFIRM: u16 = 85;
const SUCCESS: u16 = 200;

/// A method that we send. Every name in one has at most 255 bytes.
pub(super) enum Request<'a> {
    StartOk {
        name: &'a str,
        mechanism: &'a str,
        response: &'a [u8],
    },
    TuneOk {
        frame_max: u32,
        heartbeat: u16,
    },
    Open {
        vhost: &'a str,
    },
    Close,
    OpenChannel,
    CloseChannel,
    CloseChannelOk,
    /// A passive declaration only asks about the queue. Any other creates it as a durable queue.
    Declare {
        queue: &'a str,
        passive: bool,
    },
    Qos {
        prefetch: u16,
    },
    /// Starts a consumer. Even the default priority, 0, is sent, so that a stream is detected: a stream refuses any
    /// priority.
    Consume {
        queue: &'a str,
        consumer: u64,
        priority: u8,
    },
    /// A `Consume` whose `x-priority` is not a number, so that every kind of queue refuses it.
    InvalidConsume {
        queue: &'a str,
    },
    Cancel {
        consumer: u64,
    },
    Ack {
        tag: u64,
        multiple: bool,
    },
    SelectConfirms,
}

/// A method that the broker sends.
#[derive(Debug, PartialEq)]
pub(super) enum Method {
    /// Opens the handshake. `rabbitmq` is the major and minor version, if the broker is RabbitMQ.
    Start {
        rabbitmq: Option<(u32, u32)>,
    },
    Tune {
        frame_max: u32,
        heartbeat: u16,
    },
    Close {
        code: u16,
        text: String,
    },
    CloseChannel {
        code: u16,
        text: String,
    },
    Blocked {
        reason: String,
    },
    Unblocked,
    Declared(QueueCounts),
    Cancel,
    Deliver {
        consumer: u64,
        tag: u64,
    },
    Return,
    Ack {
        tag: u64,
        multiple: bool,
    },
    Nack,
    /// Any reply whose arguments do not matter.
    Ok,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct QueueCounts {
    /// Messages that no consumer has been sent.
    pub ready: u32,
    pub consumers: u32,
}

impl Request<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let mut frames = Vec::new();
        let out = &mut frames;
        match *self {
            Self::StartOk { name, mechanism, response } => put_method(out, CONNECTION, 11, |out| {
                put_table(out, |out| {
                    put_text_field(out, "product", "Thallo");
                    put_text_field(out, "connection_name", name);
                    put_short(out, "capabilities");
                    out.put_u8(b'F');
                    put_table(out, |out| {
                        for name in ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"] {
                            put_short(out, name);
                            out.put_slice(b"t\x01");
                        }
                    });
                });
                put_short(out, mechanism);
                put_table(out, |out| out.put_slice(response));
                put_short(out, "en_US");
            }),
            Self::TuneOk { frame_max, heartbeat } => put_method(out, CONNECTION, 31, |out| {
                out.put_u16(1);
                out.put_u32(frame_max);
                out.put_u16(heartbeat);
            }),
            Self::Open { vhost } => put_method(out, CONNECTION, 40, |out| {
                put_short(out, vhost);
                out.put_u16(0);
            }),
            Self::Close => put_method(out, CONNECTION, 50, put_success),
            Self::OpenChannel => put_method(out, CHANNEL, 10, |out| out.put_u8(0)),
            Self::CloseChannel => put_method(out, CHANNEL, 40, put_success),
            Self::CloseChannelOk => put_method(out, CHANNEL, 41, |_| {}),
            Self::Declare { queue, passive } => put_method(out, QUEUE, 10, |out| {
                out.put_u16(0);
                put_short(out, queue);
                out.put_u8(if passive { 0b01 } else { 0b10 });
                put_table(out, |_| {});
            }),
            Self::Qos { prefetch } => put_method(out, BASIC, 10, |out| {
                out.put_u32(0);
                out.put_u16(prefetch);
                out.put_u8(0);
            }),
            Self::Consume { queue, consumer, priority } => {
                put_consume(out, queue, consumer, &[b'I', 0, 0, 0, priority])
            }
            Self::InvalidConsume { queue } => put_consume(out, queue, 0, b"S\0\0\0\0"),
            Self::Cancel { consumer } => put_method(out, BASIC, 30, |out| {
                put_short(out, &consumer.to_string());
                out.put_u8(0);
            }),
            Self::Ack { tag, multiple } => put_method(out, BASIC, 80, |out| {
                out.put_u64(tag);
                out.put_u8(multiple.into());
            }),
            Self::SelectConfirms => put_method(out, CONFIRM, 10, |out| out.put_u8(0)),
        }
        frames
    }
}

/// Adds a persistent JSON message for `queue`, which the broker returns if there is no such queue.
pub(super) fn put_publish(out: &mut Vec<u8>, queue: &str, body: &[u8], frame_max: u32) {
    const MANDATORY: u8 = 1;
    const HAS_CONTENT_TYPE_AND_DELIVERY_MODE: u16 = 0x9000;
    const PERSISTENT: u8 = 2;
    put_method(out, BASIC, 40, |out| {
        out.put_u16(0);
        put_short(out, "");
        put_short(out, queue);
        out.put_u8(MANDATORY);
    });
    put_frame(out, HEADER, 1, |out| {
        out.put_u16(BASIC);
        out.put_u16(0);
        out.put_u64(body.len() as u64);
        out.put_u16(HAS_CONTENT_TYPE_AND_DELIVERY_MODE);
        put_short(out, "application/json");
        out.put_u8(PERSISTENT);
    });
    for part in body.chunks(frame_max as usize - OVERHEAD) {
        put_frame(out, BODY, 1, |out| out.put_slice(part));
    }
}

pub(super) fn put_text_field(out: &mut Vec<u8>, name: &str, text: &str) {
    put_short(out, name);
    out.put_u8(b'S');
    put_table(out, |out| out.put_slice(text.as_bytes()));
}

fn put_consume(out: &mut Vec<u8>, queue: &str, consumer: u64, priority: &[u8]) {
    put_method(out, BASIC, 20, |out| {
        out.put_u16(0);
        put_short(out, queue);
        put_short(out, &consumer.to_string());
        out.put_u8(0);
        put_table(out, |out| {
            put_short(out, "x-priority");
            out.put_slice(priority);
        });
    });
}

fn put_success(out: &mut Vec<u8>) {
    out.put_u16(SUCCESS);
    put_short(out, "OK");
    out.put_u32(0);
}

/// The connection's own methods go on channel 0, and all others on channel 1.
fn put_method(out: &mut Vec<u8>, class: u16, method: u16, arguments: impl FnOnce(&mut Vec<u8>)) {
    put_frame(out, METHOD, (class != CONNECTION).into(), |out| {
        out.put_u16(class);
        out.put_u16(method);
        arguments(out);
    });
}

fn put_frame(out: &mut Vec<u8>, kind: u8, channel: u16, payload: impl FnOnce(&mut Vec<u8>)) {
    out.put_u8(kind);
    out.put_u16(channel);
    put_table(out, payload);
    out.put_u8(END);
}

/// Adds `content` after its length in 32 bits, as a table, a long string and a frame's payload all have it.
fn put_table(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    out.put_u32(0);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

fn put_short(out: &mut Vec<u8>, text: &str) {
    out.put_u8(text.len() as u8);
    out.put_slice(text.as_bytes());
}

impl Method {
    /// Decodes the payload of a method frame. Gives None if it is cut short.
    pub fn decode(mut payload: Bytes) -> Option<Self> {
        let input = &mut payload;
        Some(match (input.try_get_u16().ok()?, input.try_get_u16().ok()?) {
            (CONNECTION, 10) => Self::Start { rabbitmq: rabbitmq_version(input) },
            (CONNECTION, 30) => {
                let _channel_max = input.try_get_u16().ok()?;
                Self::Tune { frame_max: input.try_get_u32().ok()?, heartbeat: input.try_get_u16().ok()? }
            }
            (CONNECTION, 50) => Self::Close { code: input.try_get_u16().ok()?, text: text(input)? },
            (CONNECTION, 60) => Self::Blocked { reason: text(input)? },
            (CONNECTION, 61) => Self::Unblocked,
            (CHANNEL, 40) => Self::CloseChannel { code: input.try_get_u16().ok()?, text: text(input)? },
            (QUEUE, 11) => {
                let _name = short(input)?;
                Self::Declared(QueueCounts { ready: input.try_get_u32().ok()?, consumers: input.try_get_u32().ok()? })
            }
            (BASIC, 30) => Self::Cancel,
            (BASIC, 50) => Self::Return,
            (BASIC, 60) => Self::Deliver { consumer: text(input)?.parse().ok()?, tag: input.try_get_u64().ok()? },
            (BASIC, 80) => Self::Ack { tag: input.try_get_u64().ok()?, multiple: input.try_get_u8().ok()? & 1 == 1 },
            (BASIC, 120) => Self::Nack,
            _ => Self::Ok,
        })
    }
}

/// The body's size and the `message_id`, from the payload of a header frame.
pub(super) fn decode_header(mut payload: Bytes) -> Option<(u64, Option<Bytes>)> {
    let _class_and_weight = payload.try_get_u32().ok()?;
    Some((payload.try_get_u64().ok()?, message_id(&mut payload)))
}

fn message_id(properties: &mut Bytes) -> Option<Bytes> {
    // content_type, content_encoding, headers, delivery_mode, priority, correlation_id, reply_to, expiration
    let earlier: [fn(&mut Bytes) -> Option<Bytes>; 8] = [short, short, long, octet, octet, short, short, short];
    let flags = properties.try_get_u16().ok()?;
    let is_present = |position: usize| flags & (0x8000 >> position) != 0;
    for (position, skip) in earlier.iter().enumerate() {
        if is_present(position) {
            skip(properties)?;
        }
    }
    is_present(earlier.len()).then(|| short(properties))?
}

/// RabbitMQ's major and minor version. It finds `product` and `version` among the server's properties by searching for
/// their encoded names.
fn rabbitmq_version(properties: &Bytes) -> Option<(u32, u32)> {
    let field = |name: &[u8]| {
        let start = properties.windows(name.len()).position(|bytes| bytes == name)?;
        long(&mut properties.slice(start + name.len()..))
    };
    field(b"\x07productS").filter(|product| product.ends_with(b"RabbitMQ"))?;
    let version = field(b"\x07versionS")?;
    let mut numbers = str::from_utf8(&version).ok()?.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

fn text(input: &mut Bytes) -> Option<String> {
    short(input).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn octet(input: &mut Bytes) -> Option<Bytes> {
    take(input, 1)
}

fn short(input: &mut Bytes) -> Option<Bytes> {
    let length = input.try_get_u8().ok()?;
    take(input, length.into())
}

fn long(input: &mut Bytes) -> Option<Bytes> {
    let length = input.try_get_u32().ok()?;
    take(input, length as usize)
}

fn take(input: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= input.len()).then(|| input.split_to(length))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_properties_leave_a_header_readable(size: u64, properties in vec(any::<u8>(), 0..300)) {
            let payload = [&[0, 60, 0, 0][..], &size.to_be_bytes(), &properties].concat();
            prop_assert_eq!(decode_header(payload.into()).map(|(size, _)| size), Some(size));
        }
    }
}
