package simcluster

import (
	"io"
	"log/slog"
)

// logger writes the member's warnings to out for as long as its process would live.
func (m *member) logger(out io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: logLevel{m}}))
}

// logLevel silences a killed member, whose goroutines still run while they wind down.
type logLevel struct{ member *member }

func (l logLevel) Level() slog.Level {
	if l.member.killed.Load() {
		return slog.LevelError + 1
	}
	return slog.LevelWarn
}
