package granarytest_test

import (
	"log/slog"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

func TestAKilledSiloLogsNothing(t *testing.T) {
	var loggers []*slog.Logger
	config := granarytest.Config{Silos: 2, Configure: func(c *granary.Config) { loggers = append(loggers, c.Logger) }}
	granarytest.Run(t, config, func(t *testing.T, c *granarytest.Cluster) {
		c.Kill(c.Silo(1))
		if !loggers[0].Enabled(t.Context(), slog.LevelWarn) {
			t.Error("the survivor's warnings are dropped")
		}
		if loggers[1].Enabled(t.Context(), slog.LevelError) {
			t.Error("the killed silo still logs")
		}
	})
}
