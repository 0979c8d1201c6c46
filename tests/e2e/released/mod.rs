//! What users of a release have written or built still works. Its fixtures never change.

mod commands;
mod files;
mod routes;
