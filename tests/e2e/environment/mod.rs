//! A node goes on working, whatever becomes of its log, its cache and the folder that it was started in.

mod cache;
mod links;
mod log;
