//! `thallo:plugin/calls`: HTTP, SQL and Redis calls that run in tasks of their own, so that they overlap.

use std::future::poll_fn;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::coop::unconstrained;
use wasmtime::component::Resource;

use super::bindings::thallo::plugin::calls::{Download, Host, Id, Item, Redirects, Reply, Request, Transaction, Value};
use super::http::StreamedResponse;
use super::io_limits::IoLimits;
use super::pending_call::{Answer, PendingCall};
use super::sql::ResultKind;
use super::task::OwnedTask;
use super::{Capabilities, Error, http};

/// What a call takes of the node's memory beside its bytes. This also bounds how many a job can start.
const CALL_OVERHEAD: usize = 8 << 10;

impl Host for Capabilities {
    fn start_http(&mut self, request: Request) -> Id {
        self.start(request_size(&request), |this, limits| {
            let response = http::send_buffered(this.grants.clone(), this.running()?, Some(limits), request);
            Ok(response.map(|response| response.map(Reply::Http).map(Answer::Reply)).boxed())
        })
    }

    fn start_download(&mut self, request: Request, redirects: Redirects) -> Id {
        self.start(request_size(&request), |this, limits| {
            let response = http::download(this.grants.clone(), this.running()?, limits, request, redirects);
            Ok(response.map(|response| response.map(Answer::Download)).boxed())
        })
    }

    fn start_query(&mut self, database: String, statement: String, parameters: Vec<Value>) -> Id {
        self.start(statement_size(&statement, &parameters), |this, _| {
            Ok(sql_reply(ResultKind::Rows, this.run_standalone(database, statement, parameters, ResultKind::Rows)?))
        })
    }

    fn start_execute(&mut self, database: String, statement: String, parameters: Vec<Value>) -> Id {
        self.start(statement_size(&statement, &parameters), |this, _| {
            Ok(sql_reply(ResultKind::Count, this.run_standalone(database, statement, parameters, ResultKind::Count)?))
        })
    }

    fn start_begin(&mut self, database: String) -> Id {
        self.start(0, |this, _| {
            Ok(this.begin_transaction(database)?.map(|opened| opened.map(Answer::Transaction)).boxed())
        })
    }

    fn start_query_in(&mut self, handle: Resource<Transaction>, statement: String, parameters: Vec<Value>) -> Id {
        self.start(statement_size(&statement, &parameters), |this, _| {
            Ok(sql_reply(ResultKind::Rows, this.run_in_transaction(&handle, statement, parameters, ResultKind::Rows)?))
        })
    }

    fn start_execute_in(&mut self, handle: Resource<Transaction>, statement: String, parameters: Vec<Value>) -> Id {
        self.start(statement_size(&statement, &parameters), |this, _| {
            Ok(sql_reply(
                ResultKind::Count,
                this.run_in_transaction(&handle, statement, parameters, ResultKind::Count)?,
            ))
        })
    }

    fn start_commit(&mut self, handle: Resource<Transaction>) -> Id {
        self.start(0, |this, _| {
            Ok(this.commit_transaction(&handle)?.map(|done| done.map(|()| Answer::Reply(Reply::Commit))).boxed())
        })
    }

    fn start_redis(&mut self, server: String, words: Vec<Vec<u8>>) -> Id {
        self.start(words.iter().map(|word| size_of_val(word) + word.len()).sum(), |this, _| {
            Ok(this.run_command(server, words)?.map(|items| items.map(Reply::Redis).map(Answer::Reply)).boxed())
        })
    }

    async fn finish(&mut self, id: Id) -> Result<Reply, Error> {
        let gone = || Error::Invalid("the call has ended: it was finished or cancelled, or its job is over".into());
        let mut call = self.pending.calls.remove(&id).ok_or_else(gone)?;
        poll_fn(|cx| call.poll(cx)).await;
        let PendingCall::Finished(ended) = call else { return Err(gone()) };
        Ok(match ended?.0 {
            Answer::Reply(reply) => reply,
            Answer::Transaction(opened) => Reply::Begin(self.sql.insert(opened)),
            Answer::Download(StreamedResponse { head, body, redirected }) => {
                let id = self.pending.next_id();
                self.pending.streams.insert(id, body);
                Reply::Download(Download { head, body: id, redirected })
            }
        })
    }

    fn cancel(&mut self, id: Id) {
        self.pending.calls.remove(&id);
    }
}

type Work = BoxFuture<'static, Result<Answer, Error>>;

impl Capabilities {
    /// Starts a call and gives its id. Any error comes later, from `finish`. `size` is how many bytes the call holds
    /// until it has been sent.
    fn start(&mut self, size: usize, prepare: impl FnOnce(&mut Self, IoLimits) -> Result<Work, Error>) -> Id {
        let call = self.spawn(size, prepare).unwrap_or_else(|error| PendingCall::Finished(Err(error)));
        let id = self.pending.next_id();
        // A refused call is not charged to the budget, so the number of entries needs a bound of its own. `finish`
        // fails for a call that was left out, as it would have anyway.
        if self.pending.calls.len() <= 2 * self.grants.config.memory / CALL_OVERHEAD {
            self.pending.calls.insert(id, call);
        }
        id
    }

    fn spawn(
        &mut self,
        size: usize,
        prepare: impl FnOnce(&mut Self, IoLimits) -> Result<Work, Error>,
    ) -> Result<PendingCall, Error> {
        let (grants, limits) = (self.grants.clone(), self.pending.limits(&self.grants));
        // Prepare before charging. If the budget refuses a statement, dropping `work` then marks its transaction as
        // having skipped one.
        let work = prepare(self, limits.clone())?;
        let mut charge = limits.buffers.charge(CALL_OVERHEAD + size).map_err(|_| grants.buffers_full())?;
        let mut work = Box::pin(async move {
            let answer = work.await?;
            charge.set(CALL_OVERHEAD + answer.size()).map_err(|_| grants.buffers_full())?;
            Ok((answer, charge))
        });
        // Tasks start in any order. This first poll queues the call for its transaction or connection, so that calls
        // run in the order in which the guest started them.
        Ok(match unconstrained(&mut work).now_or_never() {
            Some(ended) => PendingCall::Finished(ended),
            None => PendingCall::Running(OwnedTask::spawn(work)),
        })
    }
}

fn sql_reply(
    wanted: ResultKind,
    work: impl Future<Output = Result<super::sql::Reply, Error>> + Send + 'static,
) -> Work {
    Box::pin(async move {
        let reply = work.await?;
        Ok(Answer::Reply(match wanted {
            ResultKind::Rows => Reply::Query(reply.rows),
            ResultKind::Count => Reply::Execute(reply.changed),
        }))
    })
}

impl Answer {
    /// Roughly how many bytes the answer holds.
    fn size(&self) -> usize {
        match self {
            Self::Reply(Reply::Http(head)) | Self::Download(StreamedResponse { head, .. }) => {
                headers_size(&head.headers) + head.body.len()
            }
            Self::Reply(Reply::Query(rows)) => rows.rows.iter().flatten().map(value_size).sum(),
            Self::Reply(Reply::Redis(items)) => items.iter().map(item_size).sum(),
            _ => 0,
        }
    }
}

fn request_size(request: &Request) -> usize {
    request.method.len() + request.url.len() + headers_size(&request.headers) + request.body.len()
}

fn headers_size(headers: &[(String, String)]) -> usize {
    size_of_val(headers) + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
}

fn statement_size(statement: &str, parameters: &[Value]) -> usize {
    statement.len() + parameters.iter().map(value_size).sum::<usize>()
}

fn value_size(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) | Value::Json(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
}

fn item_size(item: &Item) -> usize {
    size_of::<Item>() + if let Item::Bytes(bytes) = item { bytes.len() } else { 0 }
}
