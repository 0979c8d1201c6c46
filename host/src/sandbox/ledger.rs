//! The rules of `node.memory`: which request for memory is granted, and which waits. It does no I/O.
//!
//! An instance gives memory back only when it ends, so instances that all wait to grow would wait for ever. To prevent
//! that, a part of the budget is a *reserve*, which one instance at a time may borrow. The borrower never waits, so it
//! comes to an end and makes room for the next. The rest of the budget is the *shared part*.

use std::collections::BTreeMap;

/// New instances leave this fraction of the shared part free, for those that run already to grow into.
const HEADROOM_DIVISOR: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstanceId(pub u64);

/// A request's place in line. Lower tickets came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone, Copy)]
pub struct Request {
    pub instance: InstanceId,
    pub bytes: usize,
    /// Whether the instance has yet to start. If not, it is growing.
    pub is_new: bool,
}

/// `W` is what wakes a request that waits.
pub struct Ledger<W> {
    budget: usize,
    /// Includes what is borrowed.
    used: usize,
    /// The instance that has the reserve, and how much of it.
    loan: Option<(InstanceId, usize)>,
    /// The memory cap of each loaded plugin version, with how many versions have it.
    caps: BTreeMap<usize, usize>,
    growing: BTreeMap<Ticket, (Request, W)>,
    starting: BTreeMap<Ticket, (Request, W)>,
    last_ticket: u64,
}

impl<W> Ledger<W> {
    pub fn new(budget: usize) -> Self {
        let (caps, growing, starting) = Default::default();
        Self { budget, used: 0, loan: None, caps, growing, starting, last_ticket: 0 }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn waiting(&self) -> usize {
        self.growing.len() + self.starting.len()
    }

    /// Whether memory is so short that no instance should be kept idle.
    pub fn is_short(&self) -> bool {
        self.waiting() > 0 || self.used > self.shared_part()
    }

    pub fn add_cap(&mut self, cap: usize) {
        *self.caps.entry(cap).or_default() += 1;
    }

    pub fn remove_cap(&mut self, cap: usize) {
        self.caps.entry(cap).and_modify(|versions| *versions -= 1);
        self.caps.retain(|_, versions| *versions > 0);
    }

    /// Grants a request if the shared part has room for it now. A new instance never passes a request that waits.
    pub fn try_take(&mut self, request: Request) -> bool {
        let is_granted = self.fits(request) && !(request.is_new && self.waiting() > 0);
        if is_granted {
            self.used += request.bytes;
        }
        is_granted
    }

    /// Counts memory whether or not there is room for it.
    pub fn force(&mut self, bytes: usize) {
        self.used += bytes;
    }

    /// Puts a request in line. Call [`grant`](Self::grant) next, since it may be first.
    pub fn enqueue(&mut self, request: Request, waker: W) -> Ticket {
        self.last_ticket += 1;
        let line = if request.is_new { &mut self.starting } else { &mut self.growing };
        line.insert(Ticket(self.last_ticket), (request, waker));
        Ticket(self.last_ticket)
    }

    /// Takes a request out of line. Gives false if it has been granted already.
    pub fn cancel(&mut self, ticket: Ticket) -> bool {
        self.growing.remove(&ticket).or_else(|| self.starting.remove(&ticket)).is_some()
    }

    pub fn release(&mut self, instance: InstanceId, bytes: usize) {
        self.used -= bytes;
        if let Some((borrower, borrowed)) = self.loan
            && borrower == instance
        {
            self.loan = (borrowed > bytes).then(|| (borrower, borrowed - bytes));
        }
    }

    /// Grants the waiting requests that can be granted now, and gives their wakers.
    pub fn grant(&mut self) -> Vec<W> {
        if self.used <= self.shared_part() {
            self.loan = None;
        }
        let mut granted = Vec::new();
        // Any growth that fits goes ahead, since a job that needs only a little more may then end and free its memory.
        // A large request cannot starve, because the reserve goes to the oldest.
        let tickets: Vec<_> = self.growing.iter().map(|(ticket, (request, _))| (*ticket, *request)).collect();
        for (ticket, request) in tickets {
            if self.try_take(request) || self.try_borrow(request) {
                granted.extend(self.growing.remove(&ticket).map(|(_, waker)| waker));
            }
        }
        while let Some((_, &(request, _))) = self.starting.first_key_value().filter(|_| self.growing.is_empty()) {
            if self.fits(request) {
                self.used += request.bytes;
            // An instance that is too large to leave the headroom starts once it is alone.
            } else if self.used > 0 || !self.try_borrow(request) {
                break;
            }
            granted.extend(self.starting.pop_first().map(|(_, (_, waker))| waker));
        }
        granted
    }

    fn try_borrow(&mut self, request: Request) -> bool {
        let (borrower, borrowed) = self.loan.get_or_insert((request.instance, 0));
        let is_granted = *borrower == request.instance;
        if is_granted {
            *borrowed += request.bytes;
            self.used += request.bytes;
        }
        is_granted
    }

    fn fits(&self, request: Request) -> bool {
        let shared = self.shared_part();
        let limit = if request.is_new { shared - shared / HEADROOM_DIVISOR } else { shared };
        (self.used - self.loan.map_or(0, |(_, borrowed)| borrowed)).saturating_add(request.bytes) <= limit
    }

    fn shared_part(&self) -> usize {
        let largest_cap = self.caps.last_key_value().map_or(0, |(cap, _)| *cap);
        self.budget - largest_cap.min(self.budget / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAP: usize = 200;

    /// A shared part of 800, of which new instances may fill 600. A waker is its instance's number.
    fn ledger() -> Ledger<u64> {
        let mut ledger = Ledger::new(1000);
        ledger.add_cap(CAP);
        ledger
    }

    /// Says whether the request is granted at once.
    fn ask(ledger: &mut Ledger<u64>, instance: u64, bytes: usize, is_new: bool) -> bool {
        let request = Request { instance: InstanceId(instance), bytes, is_new };
        ledger.try_take(request) || {
            ledger.enqueue(request, instance);
            ledger.grant().contains(&instance)
        }
    }

    fn end(ledger: &mut Ledger<u64>, instance: u64, bytes: usize) -> Vec<u64> {
        ledger.release(InstanceId(instance), bytes);
        ledger.grant()
    }

    #[test]
    fn new_instances_leave_headroom_and_start_in_order() {
        let mut ledger = ledger();
        assert!((1..=5).all(|instance| ask(&mut ledger, instance, 110, true)));
        assert!(!ask(&mut ledger, 6, 100, true) && !ask(&mut ledger, 7, 10, true));
        assert!(ask(&mut ledger, 1, 90, false));
        assert_eq!(end(&mut ledger, 1, 200), [6, 7]);
    }

    #[test]
    fn one_instance_at_a_time_borrows_the_reserve_and_growth_goes_before_new_instances() {
        let mut ledger = ledger();
        assert!((1..=8).all(|instance| ask(&mut ledger, instance, 50, true)));
        assert!((1..=8).all(|instance| ask(&mut ledger, instance, 50, false)));
        assert!(!ask(&mut ledger, 9, 1, true));
        assert!(ask(&mut ledger, 1, 50, false));
        assert!(!ask(&mut ledger, 2, 100, false) && !ask(&mut ledger, 3, 100, false));
        assert!(ask(&mut ledger, 1, 50, false));
        assert_eq!(end(&mut ledger, 1, 200), [2, 3]);
        // The borrower fits in the shared part again, so the reserve is free for another.
        assert!(end(&mut ledger, 2, 200).is_empty());
        assert!(ask(&mut ledger, 4, 100, false) && ask(&mut ledger, 5, 100, false));
    }

    #[test]
    fn an_instance_that_leaves_no_headroom_starts_alone() {
        let mut ledger = ledger();
        assert!(ask(&mut ledger, 1, 10, true) && !ask(&mut ledger, 2, 900, true));
        assert_eq!(end(&mut ledger, 1, 10), [2]);
    }

    #[test]
    fn instances_that_grow_at_random_all_end_and_never_pass_the_budget() {
        for seed in 0..200 {
            let (mut ledger, mut rng) = (ledger(), fastrand::Rng::with_seed(seed));
            // Each instance's size, which includes a request that still waits.
            let mut sizes: BTreeMap<u64, usize> = (0..40).map(|instance| (instance, 0)).collect();
            let mut runnable: Vec<u64> = sizes.keys().copied().collect();
            while !runnable.is_empty() {
                let instance = runnable.swap_remove(rng.usize(..runnable.len()));
                let (size, bytes) = (sizes[&instance], rng.usize(1..60));
                if size + bytes > CAP {
                    ledger.release(InstanceId(instance), size);
                    sizes.remove(&instance);
                } else {
                    sizes.insert(instance, size + bytes);
                    let request = Request { instance: InstanceId(instance), bytes, is_new: size == 0 };
                    if ledger.try_take(request) {
                        runnable.push(instance);
                    } else {
                        ledger.enqueue(request, instance);
                    }
                }
                runnable.extend(ledger.grant());
                assert!(ledger.used() <= 1000, "seed {seed}");
            }
            assert_eq!((sizes.len(), ledger.used()), (0, 0), "seed {seed}");
        }
    }
}
