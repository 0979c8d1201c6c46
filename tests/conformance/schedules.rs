//! The rows of the schedules that are made at run time.

use thallo_core::store::{MAX_REQUEST_JOBS, Notification, ScheduleSwap, StoredSchedule};
use thallo_core::time::Timestamp;

use crate::harness::*;

on_every_store!(
    a_write_applies_only_to_the_version_that_was_read,
    due_schedules_come_in_pages_by_time_and_the_others_only_as_the_next_time,
    schedules_are_listed_by_name_within_a_prefix,
);

pub async fn create(shard: &Shard, all: Vec<StoredSchedule>) {
    let swaps: Vec<_> =
        all.into_iter().map(|new| ScheduleSwap { name: new.name.clone(), read: None, new: Some(new) }).collect();
    for some in swaps.chunks(MAX_REQUEST_JOBS) {
        assert_eq!(shard.swap_schedules(some).await.unwrap(), vec![true; some.len()]);
    }
}

fn names(schedules: &[StoredSchedule]) -> String {
    Vec::from_iter(schedules.iter().map(|it| &*it.name)).join(",")
}

async fn a_write_applies_only_to_the_version_that_was_read(shard: Shard) {
    let [first, second] = [Some(Timestamp(1)), None].map(|due| runtime_schedule("s", due, "{}"));
    let swap = |read: Option<&StoredSchedule>, new: Option<&StoredSchedule>| ScheduleSwap {
        name: name("s"),
        read: read.map(|it| it.version),
        new: new.cloned(),
    };
    let mut notifications = shard.notifications();
    let swaps = [swap(None, Some(&first)), swap(None, Some(&second)), swap(Some(&second), None)];
    assert_eq!(shard.swap_schedules(&swaps).await.unwrap(), [true, false, false]);
    while ![Notification::Schedules, Notification::Missed].contains(&Notification::next(&mut notifications).await) {}
    assert_eq!(shard.due_schedules(None).await.unwrap().schedules, std::slice::from_ref(&first));
    assert_eq!(shard.swap_schedules(&[swap(Some(&first), Some(&second))]).await.unwrap(), [true]);
    assert_eq!(shard.due_schedules(None).await.unwrap(), Default::default());
    assert_eq!(shard.load_schedule(&name("s")).await.unwrap().as_ref(), Some(&second));
    assert_eq!(shard.swap_schedules(&[swap(Some(&second), None)]).await.unwrap(), [true]);
    assert_eq!(
        (shard.load_schedule(&name("s")).await.unwrap(), shard.list_schedules("", None).await.unwrap()),
        (None, vec![])
    );
}

async fn due_schedules_come_in_pages_by_time_and_the_others_only_as_the_next_time(shard: Shard) {
    let (later, large) = (shard.now() + HOUR, "x".repeat(3 << 20));
    let many =
        (0..MAX_REQUEST_JOBS).map(|number| runtime_schedule(&format!("many{number:04}"), Some(Timestamp(5)), ""));
    create(&shard, many.collect()).await;
    let others = [("c", 1, &*large), ("b", 2, &large), ("a", 3, ""), ("z", later.0, "")];
    create(&shard, others.map(|(name, due, job)| runtime_schedule(name, Some(Timestamp(due)), job)).into()).await;
    let (mut after, mut pages) = (None, Vec::new());
    for _ in 0..4 {
        let page = shard.due_schedules(after.clone()).await.unwrap();
        after = page.schedules.last().map(|last| (last.due.unwrap(), last.name.clone())).or(after);
        pages.push((page.schedules.len(), names(&page.schedules[..page.schedules.len().min(2)]), page.next.unwrap().0));
    }
    let expected = [(2, "c,b", 3), (MAX_REQUEST_JOBS, "a,many0000", 5), (1, "many0999", later.0), (0, "", later.0)];
    assert_eq!(pages, expected.map(|(count, first, next)| (count, first.to_owned(), next)));
}

async fn schedules_are_listed_by_name_within_a_prefix(shard: Shard) {
    create(&shard, ["b ü", "a", "b", "b 1", "B", "c"].map(|name| runtime_schedule(name, None, "")).into()).await;
    for (prefix, after, found) in [
        ("", None, "B,a,b,b 1,b ü,c"),
        ("", Some("b 1"), "b ü,c"),
        ("b", None, "b,b 1,b ü"),
        ("b", Some("B"), "b,b 1,b ü"),
        ("b", Some("b"), "b 1,b ü"),
        ("b", Some("c"), ""),
    ] {
        assert_eq!(names(&shard.list_schedules(prefix, after.map(name)).await.unwrap()), found);
    }
}
