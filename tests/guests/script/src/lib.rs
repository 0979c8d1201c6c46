//! The plugin that tests/packages/conformance runs on a real node.

mod interpreter;

use interpreter::{run, run_batch};

thallo_sdk::plugin!(run, batch!(run_batch));
