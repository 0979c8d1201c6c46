//! Sources. `contract` and `conformance` run on every kind; the other files hold what one kind alone has.
