//! The ways in which a chaos run can break a promise.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// An accepted job is gone, or has not ended as its script says.
    Lost,
    /// A job ended twice, or a node went on with one that it had lost.
    DoubleSettlement,
    GroupDisorder,
    ExclusiveOverlap,
    /// A counter differs from the number of succeeded jobs that added to it.
    Miscount,
    /// A follow-up or `then` job is missing, doubled or early.
    FollowUp,
    /// Two jobs with one unique key were live at once.
    UniqueOverlap,
    /// A job has more crashes counted against it than it may have started in.
    UnfairCrash,
    /// A job went on losing conflicts, and not to older jobs.
    Starvation,
    /// More of a tenant's jobs ran at once than its `concurrency`.
    TenantConcurrency,
    /// A tenant's jobs were claimed faster than its `rate`.
    TenantRate,
    /// A tenant had turn after turn while another's job waited.
    TenantStarvation,
    /// A job did not get each of its signals once and in order, or two of its runs got different ones.
    Signal,
    /// A called child is missing or doubled, or its parent got something else than its result.
    Call,
}

#[derive(Debug)]
pub struct Violation {
    pub kind: Kind,
    /// A job's name, or a counter's key.
    pub subject: String,
    #[allow(dead_code, reason = "it is printed")]
    how: String,
}

pub type Violations = Vec<Violation>;

pub fn report(violations: &mut Violations, kind: Kind, subject: &str, how: String) {
    violations.push(Violation { kind, subject: subject.into(), how });
}
