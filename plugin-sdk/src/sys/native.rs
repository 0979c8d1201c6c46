//! A node for one thread, which records what a handler under test does.

use std::cell::RefCell;

use log::Level;

use crate::Job;

#[derive(Default)]
pub struct FakeNode {
    pub job: Option<Job>,
    pub log: Vec<(Level, String)>,
    pub progress: Vec<(u64, u64)>,
}

thread_local! {
    pub static NODE: RefCell<FakeNode> = RefCell::default();
}

pub fn job() -> Job {
    NODE.with_borrow(|node| node.job.clone()).expect("a Context exists only while a test runs its handler")
}

pub fn progress(done: u64, total: u64) {
    NODE.with_borrow_mut(|node| node.progress.push((done, total)));
}

pub fn log(level: Level, message: &str) {
    NODE.with_borrow_mut(|node| node.log.push((level, message.to_owned())));
}
