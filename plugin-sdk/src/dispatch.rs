//! From a task's name and bytes to a typed handler, and back.

use crate::{Async, AsyncContext, Blocking, Context, Decode, Encode, Error, Result, Task, executor};

/// Exports handlers as the plugin's tasks, each under its function's name.
///
/// Each is a [`Handler`]. The one named `main` also serves jobs that name only the plugin.
///
/// `plugin!(send: SEND)` exports `send` as the declared [`Task`] `SEND`, and checks that it has that task's types.
///
/// `plugin!(send, batch!(index))` also exports a [`BatchHandler`](crate::BatchHandler). So does `batch!(index: INDEX)`.
#[macro_export]
macro_rules! plugin {
    (@export $handler:ident) => {
        $crate::__private::Export {
            name: stringify!($handler),
            takes_batches: false,
            run: |payload| $crate::__private::serve($handler, payload),
        }
    };
    (@export $handler:ident: $task:expr) => {
        $crate::__private::Export {
            name: $task.handler(),
            takes_batches: false,
            run: |payload| $crate::__private::serve_declared($task, $handler, payload),
        }
    };
    (@export batch!($handler:ident)) => {
        $crate::__private::Export {
            name: stringify!($handler),
            takes_batches: true,
            run: |_| $crate::__private::serve_batch($handler),
        }
    };
    (@export batch!($handler:ident: $task:expr)) => {
        $crate::__private::Export {
            name: $task.handler(),
            takes_batches: true,
            run: |_| $crate::__private::serve_declared_batch($task, $handler),
        }
    };
    ($($handler:ident $(!$batch:tt)? $(: $task:expr)?),+ $(,)?) => {
        const _: () = {
            #[cfg_attr(not(target_family = "wasm"), used)]
            static TASKS: &[$crate::__private::Export] =
                &[$($crate::plugin!(@export $handler $(!$batch)? $(: $task)?)),+];

            #[cfg(target_family = "wasm")]
            const _: () = {
                use $crate::__private::bindings;

                struct Plugin;

                impl bindings::Guest for Plugin {
                    fn tasks() -> Vec<String> {
                        $crate::__private::tasks(TASKS)
                    }

                    fn run(task: String, payload: Vec<u8>) -> ::core::result::Result<Vec<u8>, bindings::Failure> {
                        $crate::__private::run(TASKS, &task, payload)
                    }
                }

                bindings::export!(Plugin with_types_in bindings);
            };
        };
    };
}

/// A handler with its types erased.
pub struct Export {
    /// The task's name, without the plugin's.
    pub name: &'static str,
    /// Whether it is a batch handler.
    pub takes_batches: bool,
    /// From a payload to a result.
    pub run: fn(Vec<u8>) -> Result<Vec<u8>>,
}

/// A `fn(&Context, P) -> Result<R, E>`, or an `async fn(&AsyncContext, P) -> Result<R, E>`.
///
/// `P` is [`Decode`]. `E` is the SDK's [`Error`], `anyhow::Error`, or anything else that converts into
/// `Box<dyn std::error::Error>`. `Signature` only keeps the two implementations apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "this function is not a Thallo handler",
    label = "not a handler",
    note = "write `fn name(ctx: &Context, payload: P) -> Result<R, E>`",
    note = "or `async fn name(ctx: &AsyncContext, payload: P) -> Result<R, E>`, with `AsyncContext` and not `Context`",
    note = "`P` must be `Deserialize`, `Bincode<T>` or `Raw`, and `E` must convert into `Box<dyn std::error::Error>`"
)]
pub trait Handler<Signature> {
    /// What it takes: `P`.
    type Payload;
    /// What it gives when it succeeds: `R`.
    type Output;

    /// Decodes `payload`, and runs the handler to its end.
    #[doc(hidden)]
    fn handle(self, payload: Vec<u8>) -> Result<Self::Output>;
}

impl<F, P: Decode, R, E: Into<Box<dyn std::error::Error>>> Handler<(Blocking, P, R, E)> for F
where
    F: FnOnce(&Context, P) -> Result<R, E>,
{
    type Payload = P;
    type Output = R;

    fn handle(self, payload: Vec<u8>) -> Result<R> {
        self(&Context::new(), decode(payload)?).map_err(Error::new)
    }
}

impl<F, P: Decode, R, E: Into<Box<dyn std::error::Error>>> Handler<(Async, P, R, E)> for F
where
    F: AsyncFnOnce(&AsyncContext, P) -> Result<R, E>,
{
    type Payload = P;
    type Output = R;

    fn handle(self, payload: Vec<u8>) -> Result<R> {
        executor::block_on(self(&AsyncContext(Context::new()), decode(payload)?))?.map_err(Error::new)
    }
}

pub fn decode<P: Decode>(payload: Vec<u8>) -> Result<P> {
    P::decode(payload).map_err(|why| Error::fatal(format_args!("the payload does not decode: {why}")))
}

pub fn encode(result: impl Encode) -> Result<Vec<u8>> {
    result.encode().map_err(|why| Error::fatal(format_args!("the result does not encode: {why}")))
}

/// Runs `work` with `tracing`'s events going to the job's log.
pub fn with_tracing<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(any(feature = "tracing-spans", not(target_family = "wasm")))]
    let _subscriber = crate::tracing_log::install();
    work()
}

/// Hands `payload` to `handler`.
pub fn call<Signature, H: Handler<Signature>>(handler: H, payload: Vec<u8>) -> Result<H::Output> {
    with_tracing(|| handler.handle(payload))
}

/// The same, and encodes the result.
pub fn serve<Signature, H: Handler<Signature, Output: Encode>>(handler: H, payload: Vec<u8>) -> Result<Vec<u8>> {
    encode(call(handler, payload)?)
}

/// The same, for a handler that must have the types of a declared task.
pub fn serve_declared<Signature, P, R: Encode>(
    _: Task<P, R>,
    handler: impl Handler<Signature, Payload = P, Output = R>,
    payload: Vec<u8>,
) -> Result<Vec<u8>> {
    serve(handler, payload)
}
