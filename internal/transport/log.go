package transport

import (
	"log/slog"
	"sync"
	"time"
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
