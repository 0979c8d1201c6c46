//! Versions of the guest `flawed`.

/// Returns the built guest with its version number and its flaw patched in. `flaw` is `traps`, `hangs`, `errs`,
/// `fatal`, `snoozes`, `decodes nothing` or `none`.
pub fn version(number: u8, flaw: &str) -> Vec<u8> {
    const MARK: &[u8] = b"flawed-mark:";
    let built = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/guests/flawed.wasm");
    let mut file = std::fs::read(built).expect("run `make guests` first");
    let at = file.windows(MARK.len()).position(|window| window == MARK).unwrap() + MARK.len();
    file[at..at + 2].copy_from_slice(&[flaw.as_bytes()[0], b'0' + number]);
    file
}
