//! The imports of `thallo:plugin` that make one call to the outside, or wait for the store.

use futures_util::future::BoxFuture;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentNamedList, Lift, Linker, Lower, Resource};

use super::answer::Answer;
use super::describe;
use super::waiting::with_capabilities;
use crate::capability::bindings::thallo::plugin::calls::{self, Redirects};
use crate::capability::bindings::thallo::plugin::http::{self, Request};
use crate::capability::bindings::thallo::plugin::sql::{self, HostTransaction, Transaction, Value};
use crate::capability::bindings::thallo::plugin::{
    children, redis, secrets, signals, sql_once, state, steps, workflow,
};
use crate::capability::recording::{CallText, Pending};
use crate::capability::{Capabilities, delivery};
use crate::sandbox::guest::Guest;

/// The version of `thallo:plugin` that the node implements. It serves plugins of earlier versions too.
const VERSION: &str = "1.1.0";

type Handle = Resource<Transaction>;
type Work<P, R> = for<'a> fn(&'a mut Capabilities, P) -> BoxFuture<'a, R>;
type Describe<P> = fn(&'static str, &P) -> CallText;

/// Defines imports. Each is named `INTERFACE.FUNCTION`.
pub(super) struct Imports<'a>(pub &'a mut Linker<Guest>);

pub(super) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut imports = Imports(linker);
    imports.waiting("state.get", |host, (key,)| Box::pin(state::Host::get(host, key)))?;
    imports.waiting("steps.load", |host, (name,)| Box::pin(steps::Host::load(host, name)))?;
    imports.waiting("steps.save", |host, (name, value)| Box::pin(steps::Host::save(host, name, value)))?;
    imports.waiting("workflow.begin-step", |host, (name,)| Box::pin(workflow::Host::begin_step(host, name)))?;
    imports.waiting("signals.receive", |host, (name, ms)| Box::pin(signals::Host::receive(host, name, ms)))?;
    imports.waiting("signals.send", |host, (id, name, value)| Box::pin(signals::Host::send(host, id, name, value)))?;
    imports.waiting("children.call", |host, (name, jobs)| Box::pin(children::Host::call(host, name, jobs)))?;
    imports.waiting("children.results", |host, (start,)| Box::pin(children::Host::results(host, start)))?;
    imports.recorded_waiting(
        "http.send",
        |name, (it,): &(Request,)| describe::request(name, it),
        |host, (it,)| Box::pin(http::Host::send(host, it)),
    )?;
    imports.recorded_waiting("redis.command", describe_command, |host, (server, words)| {
        Box::pin(redis::Host::command(host, server, words))
    })?;
    imports.recorded(
        "secrets.hmac",
        |name, (secret, algorithm, bytes): &(String, String, Vec<u8>)| {
            CallText::new(format_args!("{name} {secret} {algorithm}")).line(bytes)
        },
        |host, (secret, algorithm, bytes)| secrets::Host::hmac(host, secret, algorithm, bytes),
    )?;
    link_sql(&mut imports)?;
    link_calls(&mut imports)?;
    linker.instance("thallo:app/delivery")?.func_wrap_async("post", |store, (body,)| {
        Box::new(async {
            Ok((with_capabilities(store, "the application", |host| Box::pin(delivery::Host::post(host, body))).await?,))
        })
    })
}

fn link_sql(imports: &mut Imports) -> wasmtime::Result<()> {
    imports.recorded_waiting("sql.query", describe_statement, |host, (database, text, values)| {
        Box::pin(sql::Host::query(host, database, text, values))
    })?;
    imports.recorded_waiting("sql.execute", describe_statement, |host, (database, text, values)| {
        Box::pin(sql::Host::execute(host, database, text, values))
    })?;
    imports.recorded_waiting("sql.begin", describe_begin, |host, (database,)| {
        Box::pin(sql::Host::begin(host, database))
    })?;
    imports.recorded_waiting(
        "sql-once.begin",
        |name, (database, step): &(String, String)| describe::statement(name, database, step, &[]),
        |host, (database, step)| Box::pin(sql_once::Host::begin(host, database, step)),
    )?;
    imports.recorded_waiting(
        "sql-once.commit",
        |name, (handle, _): &(Handle, Vec<u8>)| describe::statement(name, describe::transaction(handle), "", &[]),
        |host, (handle, value)| Box::pin(sql_once::Host::commit(host, handle, value)),
    )?;
    imports.recorded_waiting("sql.transaction.query", describe_statement_in, |host, (handle, text, values)| {
        Box::pin(HostTransaction::query(host, handle, text, values))
    })?;
    imports.recorded_waiting("sql.transaction.execute", describe_statement_in, |host, (handle, text, values)| {
        Box::pin(HostTransaction::execute(host, handle, text, values))
    })?;
    imports
        .recorded_waiting("sql.transaction.commit", describe_end, |host, (handle,)| Box::pin(host.commit(handle)))?;
    imports
        .recorded_waiting("sql.transaction.rollback", describe_end, |host, (handle,)| Box::pin(host.rollback(handle)))
}

fn link_calls(imports: &mut Imports) -> wasmtime::Result<()> {
    use calls::Host;
    imports.recorded(
        "calls.start-http",
        |name, (it,): &(Request,)| describe::request(name, it),
        |host, (it,)| host.start_http(it),
    )?;
    imports.recorded(
        "calls.start-download",
        |name, (it, _): &(Request, Redirects)| describe::request(name, it),
        |host, (it, redirects)| host.start_download(it, redirects),
    )?;
    imports.recorded("calls.start-query", describe_statement, |host, (database, text, values)| {
        host.start_query(database, text, values)
    })?;
    imports.recorded("calls.start-execute", describe_statement, |host, (database, text, values)| {
        host.start_execute(database, text, values)
    })?;
    imports.recorded("calls.start-begin", describe_begin, |host, (database,)| host.start_begin(database))?;
    imports.recorded("calls.start-query-in", describe_statement_in, |host, (handle, text, values)| {
        host.start_query_in(handle, text, values)
    })?;
    imports.recorded("calls.start-execute-in", describe_statement_in, |host, (handle, text, values)| {
        host.start_execute_in(handle, text, values)
    })?;
    imports.recorded("calls.start-commit", describe_end, |host, (handle,)| host.start_commit(handle))?;
    imports.recorded("calls.start-redis", describe_command, |host, (server, words)| host.start_redis(server, words))?;
    imports.recorded_waiting("calls.finish", describe_id, |host, (id,)| Box::pin(host.finish(id)))
}

fn describe_statement(name: &str, (database, text, values): &(String, String, Vec<Value>)) -> CallText {
    describe::statement(name, database, text, values)
}

fn describe_statement_in(name: &str, (handle, text, values): &(Handle, String, Vec<Value>)) -> CallText {
    describe::statement(name, describe::transaction(handle), text, values)
}

fn describe_begin(name: &str, (database,): &(String,)) -> CallText {
    describe::statement(name, database, "", &[])
}

fn describe_end(name: &str, (handle,): &(Handle,)) -> CallText {
    describe::statement(name, describe::transaction(handle), "", &[])
}

fn describe_command(name: &str, (server, words): &(String, Vec<Vec<u8>>)) -> CallText {
    describe::command(name, server, words)
}

pub(super) fn describe_id(name: &str, (id,): &(u32,)) -> CallText {
    CallText::new(format_args!("{name} {id}"))
}

/// What a guest's tape makes of a call that is about to start.
enum Taped<R> {
    /// The call is to run, and its answer to be recorded if there is a tape.
    Run(Option<Pending>),
    Replayed(R),
}

fn begin<R: Answer>(host: &Capabilities, describe: impl FnOnce() -> CallText) -> wasmtime::Result<Taped<R>> {
    Ok(match &host.tape {
        Some(tape) if tape.is_replaying() => Taped::Replayed(R::from_stored(tape.replay(describe())?.answer)),
        tape => Taped::Run(tape.as_ref().map(|tape| tape.record(describe()))),
    })
}

fn end<R: Answer>(pending: Option<Pending>, answer: R) -> (R,) {
    pending.into_iter().for_each(|pending| pending.answer(&answer.to_stored()));
    (answer,)
}

impl Imports<'_> {
    /// An import that waits, and that a recording does not hold as a call.
    fn waiting<P, R>(&mut self, name: &'static str, work: Work<P, R>) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + Send + 'static,
        R: Lower + Send + 'static,
    {
        self.define_async(name, move |store, arguments| {
            Box::new(async move { Ok((with_capabilities(store, name, |host| work(host, arguments)).await?,)) })
        })
    }

    fn recorded_waiting<P, R>(
        &mut self,
        name: &'static str,
        describe: Describe<P>,
        work: Work<P, R>,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + Send + 'static,
        R: Answer + Lower + Send + 'static,
    {
        self.define_async(name, move |store, arguments| {
            Box::new(async move {
                let pending = match begin(&store.data().capabilities, || describe(name, &arguments))? {
                    Taped::Run(pending) => pending,
                    Taped::Replayed(answer) => return Ok((answer,)),
                };
                Ok(end(pending, with_capabilities(store, name, |host| work(host, arguments)).await?))
            })
        })
    }

    /// An import that returns at once.
    pub fn recorded<P, R>(
        &mut self,
        name: &'static str,
        describe: Describe<P>,
        work: fn(&mut Capabilities, P) -> R,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: Answer + Lower + 'static,
    {
        self.define(name, move |mut store, arguments| {
            let host = &mut store.data_mut().capabilities;
            Ok(match begin(host, || describe(name, &arguments))? {
                Taped::Run(pending) => end(pending, work(host, arguments)),
                Taped::Replayed(answer) => (answer,),
            })
        })
    }

    pub fn define<P, R>(
        &mut self,
        name: &str,
        function: impl Fn(StoreContextMut<'_, Guest>, P) -> wasmtime::Result<R> + Send + Sync + 'static,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        let (interface, name) = names_in_wit(name);
        self.0.instance(&interface)?.func_wrap(&name, function)
    }

    pub fn define_async<P, R, F>(&mut self, name: &str, function: F) -> wasmtime::Result<()>
    where
        F: Fn(StoreContextMut<'_, Guest>, P) -> Box<dyn Future<Output = wasmtime::Result<R>> + Send + '_>
            + Send
            + Sync
            + 'static,
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        let (interface, name) = names_in_wit(name);
        self.0.instance(&interface)?.func_wrap_async(&name, function)
    }
}

/// The names by which a component imports `INTERFACE.FUNCTION`, or `INTERFACE.RESOURCE.METHOD`.
fn names_in_wit(name: &str) -> (String, String) {
    let (interface, function) = name.split_once('.').expect("each name here has a dot");
    let kind = if function.contains('.') { "[method]" } else { "" };
    (format!("thallo:plugin/{interface}@{VERSION}"), format!("{kind}{function}"))
}
