//! Reads a shard's outbox, and applies the messages that come from one.

use super::queue::QueueTransaction;
use super::signals::Mailboxes;
use super::{DeliveryRow, OutboxCounter, OutboxRow, Scan, Substate, Transaction};
use crate::Result;
use crate::job::{AttemptHistory, Ends, JobId, NEVER, workflow_steps};
use crate::store::codec::{decode_record, encode_history};
use crate::store::request::{
    MAX_OUTBOX_BATCH_BYTES, MAX_REQUEST_JOBS, OutboxBatch, OutboxMessage, ShardAddress, Signal, SignalOutcome,
};

impl Transaction<'_> {
    pub fn outbox_addresses(&mut self) -> Result<Vec<ShardAddress>> {
        self.tables.outbox_addresses()?.iter().map(|address| ShardAddress::parse(address)).collect()
    }

    pub fn read_outbox(&mut self, to: &ShardAddress) -> Result<OutboxBatch> {
        let all = Scan::of((to.text().into(), 0)..=(to.text().into(), i64::MAX));
        let rows =
            self.scan::<OutboxRow>(Scan { max_rows: MAX_REQUEST_JOBS, max_bytes: MAX_OUTBOX_BATCH_BYTES, ..all })?;
        let messages = rows.into_iter().map(|((_, number), row)| Ok((number, decode_record(&row.message)?)));
        Ok(OutboxBatch { messages: messages.collect::<Result<_>>()?, origin: self.origin()?, to: to.clone() })
    }

    /// The name by which other shards know this one's messages.
    pub fn origin(&mut self) -> Result<String> {
        Ok(self.singleton::<OutboxCounter>()?.origin)
    }

    pub fn deliver(&mut self, batch: &OutboxBatch) -> Result<Vec<(Signal, SignalOutcome)>> {
        match &batch.to.0 {
            Some(queue) => self.change_queue(queue, |queue| {
                let messages = queue.tx.take_new_messages(batch)?;
                queue.apply_messages(&messages)
            }),
            // A message for the main shard names no queue, so all it can do is report an end.
            None => {
                self.take_new_messages(batch)?.into_iter().try_for_each(|message| self.count_posted_end(message))?;
                Ok(Vec::new())
            }
        }
    }

    /// Does nothing for a message that reports no end.
    fn count_posted_end(&mut self, message: &OutboxMessage) -> Result<()> {
        match message {
            OutboxMessage::Ended { wait, end } => self.count_end(wait, *end, None).map(drop),
            OutboxMessage::Reported { wait, report } => self.count_end(wait, report.end, Some(report)).map(drop),
            _ => Ok(()),
        }
    }

    pub fn discard(&mut self, batch: &OutboxBatch) -> Result<()> {
        self.delete_all::<OutboxRow>(batch.messages.iter().map(|(number, _)| (batch.to.text().into(), *number)))
    }

    /// Notes that the batch has been delivered. Gives those of its messages that had not been before.
    fn take_new_messages<'b>(&mut self, batch: &'b OutboxBatch) -> Result<Vec<&'b OutboxMessage>> {
        let stream = (batch.origin.clone(), batch.to.clone());
        let delivered = self.read::<DeliveryRow>(stream.clone())?.map_or(0, |row| row.number);
        self.write(stream, DeliveryRow { number: delivered.max(batch.last_number()) })?;
        let new: Vec<_> = batch.messages.iter().filter(|(number, _)| *number > delivered).map(|(_, it)| it).collect();
        let waits = new.iter().filter_map(|message| match message {
            OutboxMessage::Ended { wait, .. } | OutboxMessage::Reported { wait, .. } => Some(wait.clone()),
            _ => None,
        });
        self.waits.preload(self.tables, waits)?;
        Ok(new)
    }
}

impl QueueTransaction<'_, '_> {
    /// Gives what became of each signal.
    fn apply_messages(&mut self, messages: &[&OutboxMessage]) -> Result<Vec<(Signal, SignalOutcome)>> {
        // A scheduled job that is already due must join its group before these do.
        self.promote_due()?;
        let lists = messages.iter().filter_map(|it| if let OutboxMessage::Jobs(list) = it { Some(list) } else { None });
        self.preload_incoming(lists.flat_map(|list| &list.jobs))?;
        let steps = [workflow_steps::awaited(), workflow_steps::mailbox()];
        self.preload_addressees(messages.iter().filter_map(|message| message.addressee()), &steps)?;
        let (mut signals, mut mailboxes) = (Vec::new(), Mailboxes::default());
        for message in messages {
            match message {
                OutboxMessage::Jobs(list) => self.insert_follow_ups(list)?,
                OutboxMessage::Ended { .. } | OutboxMessage::Reported { .. } => self.tx.count_posted_end(message)?,
                OutboxMessage::Release { id, ends } => self.unblock_then_job(id, *ends)?,
                OutboxMessage::Step { id, name, value } => self.deliver_step(id, name, value.clone())?,
                OutboxMessage::Signal(signal) => {
                    signals.push((signal.clone(), self.receive_signal(signal, &mut mailboxes)?))
                }
            }
        }
        self.save_mailboxes(mailboxes);
        Ok(signals)
    }

    /// Makes a `then` job ready, unless an operator has cancelled or deleted it meanwhile.
    fn unblock_then_job(&mut self, id: &JobId, ends: Ends) -> Result<()> {
        let job = self.find(id)?;
        let waiting = job.filter(|job| job.position.substate == Substate::Scheduled && job.position.at == Some(NEVER));
        // Its id may have gone to a debounced job by now, which waits at the same time for another reason.
        let waiting = waiting.filter(|job| job.flow.debounce.is_none());
        let history = AttemptHistory { awaited: Some(Box::new(ends)), ..AttemptHistory::default() };
        waiting.map_or(Ok(()), |job| self.make_ready(job, Some(encode_history(&history).into())))
    }
}
