//! How much one request may carry. A store applies each request atomically, so a large one would keep others waiting.

/// The most jobs that one request moves.
pub const MAX_REQUEST_JOBS: usize = 1000;
/// A request or a reply takes no further job once it holds this many bytes.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Splits `items` into runs that each fit in one request. `weight` gives an item's size in bytes.
///
/// It takes no item from `items` before the run that will hold it is asked for.
pub fn split_into_requests<T>(
    items: impl IntoIterator<Item = T>,
    weight: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let (mut run, mut bytes) = (Vec::new(), 0);
        while run.len() < MAX_REQUEST_JOBS
            && bytes < MAX_REQUEST_BYTES
            && let Some(item) = items.next()
        {
            bytes += weight(&item);
            run.push(item);
        }
        (!run.is_empty()).then_some(run)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_the_limit_of_jobs_or_with_the_item_that_reaches_the_limit_of_bytes() {
        let lengths = |sizes: Vec<usize>| Vec::from_iter(split_into_requests(sizes, |size| *size).map(|run| run.len()));
        assert_eq!(lengths(vec![1; 2 * MAX_REQUEST_JOBS + 1]), [MAX_REQUEST_JOBS, MAX_REQUEST_JOBS, 1]);
        assert_eq!(lengths(vec![1, MAX_REQUEST_BYTES, 2 * MAX_REQUEST_BYTES, 1]), [2, 1, 1]);
        assert_eq!(lengths(Vec::new()), [0; 0]);
    }
}
