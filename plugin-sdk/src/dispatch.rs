//! From a task's name and bytes to a typed handler, and back.

use crate::{Context, Decode, Encode, Error, Result};

/// Exports handlers as the plugin's tasks, each under its function's name.
///
/// A handler is a `fn(&Context, P) -> Result<R>`, where `P` is [`Decode`] and `R` is
/// [`Encode`]. The one named `main` also serves jobs that name only the plugin.
#[macro_export]
macro_rules! plugin {
    ($($handler:ident),+ $(,)?) => {
        const _: () = {
            #[cfg_attr(not(target_family = "wasm"), used)]
            static TASKS: &[$crate::__private::Task] = &[$($crate::__private::Task {
                name: stringify!($handler),
                run: |payload| $crate::__private::serve($handler, payload),
            }),+];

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
pub struct Task {
    /// The function's name.
    pub name: &'static str,
    /// From a payload to a result.
    pub run: fn(Vec<u8>) -> Result<Vec<u8>>,
}

/// Decodes `payload` and hands it to `handler`.
pub fn call<P: Decode, R>(handler: impl FnOnce(&Context, P) -> Result<R>, payload: Vec<u8>) -> Result<R> {
    let payload = P::decode(payload).map_err(|why| Error::fatal(format_args!("the payload does not decode: {why}")))?;
    handler(&Context::new(), payload)
}

/// The same, and encodes the result.
pub fn serve<P: Decode, R: Encode>(
    handler: impl FnOnce(&Context, P) -> Result<R>,
    payload: Vec<u8>,
) -> Result<Vec<u8>> {
    call(handler, payload)?.encode().map_err(|why| Error::fatal(format_args!("the result does not encode: {why}")))
}
