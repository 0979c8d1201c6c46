//! A job's flow control, as lua/lib/flow.lua reads it and as the scripts store it.

use bytes::Buf;

use crate::store::request::{Debounce, Expiry, FlowControl};
use crate::time::Timestamp;

/// A job's entries in `Q.tenant_jobs`, `Q.expiring` and `Q.debounces`.
pub(super) type RawFlow = (Option<Vec<u8>>, Option<String>, Option<String>);

pub(super) fn text(flow: &FlowControl) -> String {
    if *flow == FlowControl::PLAIN {
        return String::new();
    }
    let FlowControl { tenant, cost, ignores_limits, expiry, debounce } = flow;
    let expiry = expiry.map(|Expiry { at, is_suspended }| format!("{}{}", if is_suspended { "w" } else { "" }, at.0));
    let debounce = debounce.map_or(" ".into(), |Debounce { due, latest }| format!("{} {}", due.0, latest.0));
    let tenant = tenant.as_ref().map_or("", |key| &key.0);
    format!("{cost} {} {} {debounce} {tenant}", u8::from(*ignores_limits), expiry.unwrap_or_default())
}

/// A part that is damaged counts as absent, so that the job can still be seen and deleted.
pub(super) fn parse((entry, expiry, debounce): RawFlow) -> FlowControl {
    let time = |text: &str| text.parse().ok().map(Timestamp);
    let expiry = expiry
        .and_then(|text| Some(Expiry { at: time(text.trim_start_matches('w'))?, is_suspended: text.starts_with('w') }));
    let debounce = debounce.and_then(|text| {
        let mut times = text.split(' ').map(time);
        Some(Debounce { due: times.next()??, latest: times.next()?? })
    });
    FlowControl { expiry, debounce, ..entry.and_then(|entry| parse_entry(&entry)).unwrap_or_default() }
}

/// lua/lib/lines.lua describes an entry.
fn parse_entry(mut entry: &[u8]) -> Option<FlowControl> {
    let (tenant, _next) = (take_text(&mut entry)?, take_text(&mut entry)?);
    let (cost, _size) = (entry.try_get_u32().ok()?, entry.try_get_u32().ok()?);
    let (_number, ignores_limits) = (entry.try_get_f64().ok()?, entry.try_get_u8().ok()?);
    let tenant = (!tenant.is_empty()).then(|| tenant.to_owned().into());
    Some(FlowControl { tenant, cost, ignores_limits: ignores_limits == 1, ..FlowControl::PLAIN })
}

/// Reads a string as Lua's `struct` packs it, with a NUL after it.
pub(super) fn take_text<'b>(bytes: &mut &'b [u8]) -> Option<&'b str> {
    let text = std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()?;
    *bytes = &bytes[text.len() + 1..];
    Some(text)
}
