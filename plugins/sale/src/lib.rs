//! A flash sale in plugin state: any number of buyers at once, on any number of nodes, and no item sold twice.

use std::time::Duration;

use thallo_sdk::{Context, Error, Result};

/// How many items are still for sale.
const LEFT: &str = "left";

/// `100`: puts that many more items on sale, and returns how many are left.
fn stock(ctx: &Context, items: u32) -> Result<u64> {
    let left = ctx.state().get(LEFT)?.unwrap_or(0) + u64::from(items);
    ctx.state().set(LEFT, left)?;
    Ok(left)
}

/// `"ada"`: returns whether that buyer has an item. Nobody gets two.
fn buy(ctx: &Context, buyer: String) -> Result<bool> {
    let (state, winner) = (ctx.state(), format!("winner/{buyer}"));
    if state.get::<String>(&winner)?.is_some() {
        return Ok(true);
    }
    match state.get::<u64>(LEFT)? {
        // The sale has not opened.
        None => Err(Error::snooze(Duration::from_secs(1))),
        Some(0) => Ok(false),
        // No lock is needed: of the jobs that read the same `left`, one commits and the others run again.
        Some(left) => {
            state.set(LEFT, left - 1)?;
            state.set(&winner, &ctx.job().id)?;
            Ok(true)
        }
    }
}

thallo_sdk::plugin!(stock, buy);

#[cfg(test)]
mod tests {
    use thallo_sdk::testing::{TestJob, TestNode};

    use super::*;

    fn try_to_buy(node: &mut TestNode, buyer: &str) -> Result<bool> {
        node.run(&mut TestJob::new(format!("{buyer:?}")), buy).result
    }

    #[test]
    fn each_buyer_gets_one_item_until_none_is_left() {
        let mut node = TestNode::new();
        assert!(matches!(try_to_buy(&mut node, "early"), Err(Error::Snooze(_))));
        assert_eq!(node.run(&mut TestJob::new("2"), stock).result, Ok(2));
        let won = ["a", "a", "b", "c"].map(|buyer| try_to_buy(&mut node, buyer).unwrap());
        assert_eq!((won, node.get(LEFT)), ([true, true, true, false], Some(0)));
    }
}
