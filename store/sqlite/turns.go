package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/granary/granary/store"
)

// gatePatience is how long a writer defers to the one that is next in line.
const gatePatience = 500 * time.Millisecond

// turns lets the writers of a database, in any processes, take turns. SQLite's
// own waiters sleep and poll, so a busy process can keep its lock for ever.
//
// Writers wait in the kernel for two file locks. Whoever holds turn may write.
// Whoever holds gate is next: it keeps the gate until it has the turn, so the
// writer that has just finished cannot take the turn straight back.
//
// Only fairness rests on these locks; SQLite's keep the data safe. They die
// with their process. One goroutine at a time may use a turns.
type turns struct{ gate, turn *fileLock }

func openTurns(prefix string) (*turns, error) {
	gate, err := openFileLock(prefix + ".gate")
	if err != nil {
		return nil, err
	}
	turn, err := openFileLock(prefix + ".turn")
	if err != nil {
		return nil, errors.Join(err, gate.file.Close())
	}
	return &turns{gate, turn}, nil
}

// take waits for the turn, until ctx ends or closed is closed.
func (t *turns) take(ctx context.Context, closed <-chan struct{}) error {
	if t.enterGate(ctx, closed) {
		defer t.gate.unlock()
	}
	if t.turn.tryLock() {
		return nil
	}
	if err := t.turn.lock(ctx, closed); err != nil {
		return fmt.Errorf("waiting for another writer to finish: %w", err)
	}
	return nil
}

// enterGate reports whether it got the gate. A process that is suspended while
// next in line must not stop the others, so a gate that stays shut is passed
// by, and then ignored until it opens.
func (t *turns) enterGate(ctx context.Context, closed <-chan struct{}) bool {
	if t.gate.tryLock() {
		return true
	}
	if t.gate.awaited() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, gatePatience)
	defer cancel()
	return t.gate.lock(ctx, closed) == nil
}

func (t *turns) release() { t.turn.unlock() }

func (t *turns) close() error { return errors.Join(t.gate.file.Close(), t.turn.file.Close()) }

// A fileLock is an exclusive lock on an open file. Two of them on one path
// exclude each other, in one process too.
//
// A wait in the kernel cannot be interrupted, so it runs on a goroutine that
// outlives a caller who gives up, and unlocks as soon as it has the lock.
type fileLock struct {
	file *os.File
	// busy is full while the lock is held or awaited, which bounds those
	// goroutines to one.
	busy chan struct{}
}

func openFileLock(path string) (*fileLock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &fileLock{file: file, busy: make(chan struct{}, 1)}, nil
}

// awaited reports whether an abandoned wait is still going on.
func (l *fileLock) awaited() bool { return len(l.busy) > 0 }

func (l *fileLock) tryLock() bool {
	if l.awaited() || l.control(tryLockFile) != nil {
		return false
	}
	l.busy <- struct{}{}
	return true
}

func (l *fileLock) lock(ctx context.Context, closed <-chan struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	locked := make(chan error)
	for busy := l.busy; ; busy = nil {
		select {
		case busy <- struct{}{}:
			go l.await(locked, ctx.Done())
		case err := <-locked:
			if err != nil {
				<-l.busy
			}
			return err
		case <-closed:
			return store.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *fileLock) await(locked chan<- error, abandoned <-chan struct{}) {
	select {
	case locked <- l.control(lockFile):
	case <-abandoned:
		l.unlock()
	}
}

func (l *fileLock) unlock() {
	// This fails only once the file is closed, which unlocks it too.
	_ = l.control(unlockFile)
	<-l.busy
}

// control calls f with a descriptor that stays open until f returns.
func (l *fileLock) control(f func(fd uintptr) error) error {
	raw, err := l.file.SyscallConn()
	if err != nil {
		return err
	}
	if closedErr := raw.Control(func(fd uintptr) { err = f(fd) }); closedErr != nil {
		return closedErr
	}
	return err
}
