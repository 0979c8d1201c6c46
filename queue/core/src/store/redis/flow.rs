//! A job's flow control, as lua/lib/flow.lua reads it and as the scripts store it.

use crate::store::request::{Debounce, Expiry, FlowControl};
use crate::time::Timestamp;

/// A job's entries in `S.index`, `Q.expiring` and `Q.debounces`.
pub(super) type RawFlow = (Option<String>, Option<String>, Option<String>);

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
pub(super) fn parse((entry, expiry, debounce): RawFlow, has_ended: bool) -> FlowControl {
    let time = |text: &str| text.parse().ok().map(Timestamp);
    let expiry = expiry
        .and_then(|text| Some(Expiry { at: time(text.trim_start_matches('w'))?, is_suspended: text.starts_with('w') }));
    let debounce = debounce.and_then(|text| {
        let mut times = text.split(' ').map(time);
        Some(Debounce { due: times.next()??, latest: times.next()?? })
    });
    let entry = entry.filter(|_| !has_ended).and_then(|entry| parse_entry(&entry));
    FlowControl { expiry, debounce, ..entry.unwrap_or_default() }
}

/// lua/lib/entries.lua describes an entry.
fn parse_entry(entry: &str) -> Option<FlowControl> {
    let fields: Vec<_> = entry.split('\n').next()?.splitn(7, ' ').collect();
    let [_number, cost, ignores_limits, _is_debounced, _size, _chunk, tenant] = fields[..] else { return None };
    let tenant = (!tenant.is_empty()).then(|| tenant.to_owned().into());
    Some(FlowControl { tenant, cost: cost.parse().ok()?, ignores_limits: ignores_limits == "1", ..FlowControl::PLAIN })
}
