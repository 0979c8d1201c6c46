//! A WASI command for tests. The first word on stdin picks what it does:
//!
//! | stdin | does |
//! | --- | --- |
//! | `exit N` | writes `exiting with N` to stderr, and exits with N |
//! | `env` | prints its environment, one `NAME=value` a line |
//! | `stderr TEXT` | writes TEXT to stderr |
//! | `big N` | prints N bytes |
//! | `spin` | computes for ever |
//! | `sleep MS` | sleeps |
//! | `quote PATH` | fails with that file's text and the time |
//! | anything else | echoes it |

use std::error::Error;
use std::io::{Read, Write, stdin, stdout};
use std::time::{Duration, SystemTime};

fn main() -> Result<(), Box<dyn Error>> {
    let mut input = Vec::new();
    stdin().read_to_end(&mut input)?;
    let text = String::from_utf8_lossy(&input);
    match text.split_once(' ').unwrap_or((&text, "")) {
        ("exit", status) => {
            eprintln!("exiting with {status}");
            std::process::exit(status.parse()?);
        }
        ("env", _) => std::env::vars().for_each(|(name, value)| println!("{name}={value}")),
        ("stderr", line) => eprintln!("{line}"),
        ("big", size) => stdout().write_all(&vec![b'x'; size.parse()?])?,
        ("spin", _) => loop {
            std::hint::spin_loop();
        },
        ("sleep", ms) => std::thread::sleep(Duration::from_millis(ms.parse()?)),
        ("quote", path) => return Err(format!("{} at {:?}", std::fs::read_to_string(path)?, SystemTime::now()).into()),
        _ => stdout().write_all(&input)?,
    }
    Ok(stdout().flush()?)
}
