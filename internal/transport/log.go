package transport

import (
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/granary/granary/internal/ident"
)

const (
	logWindow     = 10 * time.Second
	logsPerWindow = 10
)

// A throttledLog keeps strangers and broken peers from flooding the log. Each
// message has its own allowance, so that one flood hides no other trouble.
type throttledLog struct {
	to *slog.Logger

	mu      sync.Mutex
	windows map[string]window
	// broken holds when each peer's connection was reported broken, for a window.
	broken map[ident.SiloID]time.Time
}

// newlyBroken reports whether a broken connection to peer is news. Two silos have
// one in each direction, and a crash breaks both.
func (l *throttledLog) newlyBroken(peer ident.SiloID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.broken, func(_ ident.SiloID, at time.Time) bool { return now.Sub(at) >= logWindow })
	if _, known := l.broken[peer]; known {
		return false
	}
	if l.broken == nil {
		l.broken = map[ident.SiloID]time.Time{}
	}
	l.broken[peer] = now
	return true
}

type window struct {
	start time.Time
	count int
}

func (l *throttledLog) warn(message string, args ...any) {
	l.mu.Lock()
	if l.windows == nil {
		l.windows = map[string]window{}
	}
	w := l.windows[message]
	if now := time.Now(); now.Sub(w.start) >= logWindow {
		if w.count > logsPerWindow {
			args = append(args, "suppressed", w.count-logsPerWindow)
		}
		w = window{start: now}
	}
	w.count++
	l.windows[message] = w
	l.mu.Unlock()
	if w.count <= logsPerWindow {
		l.to.Warn(message, args...)
	}
}
