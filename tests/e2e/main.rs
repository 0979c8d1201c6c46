//! End-to-end tests: the real binary, real plugins and real servers. They need `make guests`.

#[macro_use]
mod harness;

mod app_tasks;
mod chaos;
mod cli;
mod cluster;
mod dashboard;
mod debugging;
mod deployments;
mod effects;
mod environment;
mod first_job;
mod http;
mod jobs;
mod languages;
mod load;
mod migration;
mod postgres;
mod producers;
mod reach;
mod released;
mod reload;
mod soak;
mod sources;
mod timing;
mod transfer;
mod trust;
mod workflows;
