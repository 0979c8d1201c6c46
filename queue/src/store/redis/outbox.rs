//! The outbox. Scripts write some of its letters, so those are not bincode.

use bytes::Buf;

use super::{Redis, SHARD_ONLY, effects, scripts, wire};
use crate::job::{Ends, Tally, Trail};
use crate::store::codec::decode_record;
use crate::store::outbox::{End, Letter, PARCEL_BYTES};
use crate::store::{Address, Error, NEVER, Outbox, Parcel, Result};
use crate::time::Timestamp;

const ENDS: [(u8, End); 4] =
    [(b's', End::Succeeded), (b'd', End::Dead), (b'c', End::Cancelled), (b'u', End::Duplicate)];

#[async_trait::async_trait]
impl Outbox for Redis {
    async fn addresses(&self) -> Result<Vec<Address>> {
        let addresses: Vec<String> = self.run(&scripts::ADDRESSES, SHARD_ONLY, |command| command).await?;
        addresses.iter().map(|text| Address::parse(text)).collect()
    }

    async fn outgoing(&self, to: &Address) -> Result<Parcel> {
        let (origin, letters): (String, Vec<(i64, Vec<u8>)>) =
            self.run(&scripts::OUTGOING, SHARD_ONLY, |command| command.arg(to.text()).arg(PARCEL_BYTES)).await?;
        let letters = letters.iter().map(|(number, letter)| Ok((*number, decode(letter)?)));
        Ok(Parcel { origin, to: to.clone(), letters: letters.collect::<Result<_>>()? })
    }

    async fn deliver(&self, Parcel { origin, to, letters }: &Parcel) -> Result<()> {
        // Follow-ups stay in another shard's outbox while this one would lose them. Its own are at risk either way.
        if let Err(refusal) = self.check_health().await {
            let own: Option<String> = self.read("HGET", (self.keys.of_shard("meta"), "origin")).await?;
            if own.as_ref() != Some(origin) {
                return Err(refusal);
            }
        }
        self.run(&scripts::DELIVER, (to.text(), ""), |command| {
            command.arg(to.text()).arg(origin).arg(NEVER.0).arg(letters.len());
            letters.iter().fold(command, |command, (number, letter)| match letter {
                Letter::Jobs(batch) => effects::add_batch(command.arg(number).arg("j"), batch),
                Letter::Ended { wait, end } => command.arg(number).arg("e").arg(&**wait).arg(&[ENDS[*end as usize].0]),
                Letter::Release { id, ends } => {
                    let (trail, mut status) =
                        (Trail { awaited: Some(Box::new(*ends)), ..Trail::default() }, Vec::new());
                    wire::encode_status(b'-', Timestamp::default(), Some(&(Tally::default(), trail)), &mut status);
                    command.arg(number).arg("r").arg(&**id).arg(status)
                }
            })
        })
        .await
    }

    async fn discard(&self, parcel: &Parcel) -> Result<()> {
        self.run(&scripts::DISCARD, SHARD_ONLY, |command| command.arg(parcel.to.text()).arg(parcel.last())).await
    }
}

fn decode(letter: &[u8]) -> Result<Letter> {
    let damaged = || Error::Unreadable("a letter in the outbox is damaged, or was written by a newer Thallo".into());
    let id = |bytes| String::from_utf8_lossy(bytes).parse();
    Ok(match letter {
        [b'j', batch @ ..] => Letter::Jobs(decode_record(batch)?),
        [b'e', end, wait @ ..] => {
            let (_, end) = ENDS.into_iter().find(|(letter, _)| letter == end).ok_or_else(damaged)?;
            Letter::Ended { wait: id(wait)?, end }
        }
        [b'r', rest @ ..] => {
            let (mut counts, job) = rest.split_at_checked(16).ok_or_else(damaged)?;
            let [succeeded, dead, cancelled, duplicates] = [(); 4].map(|()| counts.get_u32().into());
            Letter::Release { id: id(job)?, ends: Ends { succeeded, dead, cancelled, duplicates } }
        }
        _ => return Err(damaged()),
    })
}
