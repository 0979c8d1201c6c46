//! `greet` takes `"Ada"` and returns `"Hello, Ada"`. `make demo` builds it twice, to replace one build with the other.

use thallo_sdk::{Context, Result};

fn main(_: &Context, name: String) -> Result<String> {
    Ok(format!("{}, {name}", option_env!("GREETING").unwrap_or("Hello")))
}

thallo_sdk::plugin!(main);
