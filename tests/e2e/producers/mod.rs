//! The ways in which applications enqueue.
