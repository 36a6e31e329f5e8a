// Package membership agrees on which silos are alive, and gives each a lease
// that is over before any view drops it.
//
// The store holds a log of changes to the roster, and one heartbeat for each
// member. Every change is conditional on the head of the log, so all silos see
// one history. Safety rests on three rules:
//
//  1. A lease is renewed only by a conditional write of the silo's heartbeat,
//     and runs from before that write was sent.
//  2. Barring a member deletes its heartbeat in the step that logs the bar, so
//     no renewal follows a bar, and a barred member can log nothing against
//     another.
//  3. A member is dropped only after its fence is deleted, and only when its
//     last renewal is known to have run out, or its lock file shows it gone,
//     or it has ended its own lease.
//
// Everything else, from probes to surveys, only chooses whom to bar. A mistake
// there costs a silo its life, never a grain its single activation.
// docs/membership.md describes the protocol.
package membership
